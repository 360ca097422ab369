package worker

import (
	"context"
	"os"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

// These tell a process that it is the child.
const (
	childName   = "cordon-worker"
	childMark   = "CORDON_WORKER=1"
	tenantsMark = "CORDON_WORKER_TENANTS=1"
	controlFD   = 3
)

func init() {
	if len(os.Args) < 2 || os.Args[0] != childName || !slices.Contains(os.Environ(), childMark) {
		return
	}
	state := os.Args[1]
	os.Args = os.Args[2:] // the parent's name says which binaries to lock
	if err := serveParent(state); err != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

func serveParent(state string) error {
	control, err := ipc.Adopt(os.NewFile(controlFD, name))
	if err != nil {
		return err
	}
	ipc.CloseInherited()
	h := &host{backend: local.New(state), become: new(disguise).become}
	if slices.Contains(os.Environ(), tenantsMark) {
		h.backend = local.NewForTenants(state)
	}
	ctx, stop := context.WithCancel(context.Background())
	var sessions sync.WaitGroup
	defer sessions.Wait()
	defer stop()
	for rights := make([]byte, unix.CmsgSpace(4)); ; {
		n, size, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
		if n == 0 || err != nil {
			return nil // the parent has gone, or is done
		}
		messages, _ := unix.ParseSocketControlMessage(rights[:size])
		for _, message := range messages {
			fds, _ := unix.ParseUnixRights(&message)
			for _, fd := range fds {
				if line, err := ipc.Adopt(os.NewFile(uintptr(fd), name)); err == nil {
					// A parent that is suspended is silent, and has not gone.
					sessions.Go(func() {
						h.converse(ctx, protocol.Open(line, protocol.Options{Patient: true}), func(string) bool { return true })
					})
				}
			}
		}
	}
}

// A disguise gives this process a request's environment and umask while its boundary
// is built. They decide what ~ is, where keys have been moved to, and the proxy.
type disguise struct {
	mu      sync.RWMutex
	environ []string
	umask   int
	worn    bool
}

func (d *disguise) become(environ []string, umask int) (done func()) {
	if d.mu.RLock(); d.worn && d.umask == umask && slices.Equal(d.environ, environ) {
		return d.mu.RUnlock
	}
	d.mu.RUnlock()
	d.mu.Lock()
	os.Clearenv()
	for _, entry := range slices.Backward(environ) { // of two, the first counts
		name, value, _ := strings.Cut(entry, "=")
		_ = os.Setenv(name, value) // one with no name says nothing
	}
	unix.Umask(umask)
	d.environ, d.umask, d.worn = environ, umask, true
	return d.mu.Unlock
}
