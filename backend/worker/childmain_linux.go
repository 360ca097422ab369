package worker

import (
	"context"
	"net"
	"os"
	"slices"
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

// init turns the process into the child, if it was started as one, so that
// a program needs no line in its main to use a worker with no address.
func init() {
	if len(os.Args) < 2 || os.Args[0] != childName || !slices.Contains(os.Environ(), childMark) {
		return
	}
	state := os.Args[1]
	os.Args = os.Args[2:] // the parent's name says which binaries to lock
	if err := serveParent(state); err != nil {
		os.Exit(1)
	}
	unix.Exit(0) // os.Exit(0) sleeps for a second under the race detector, and the parent waits
}

func serveParent(state string) error {
	control, err := ipc.Adopt(os.NewFile(controlFD, name))
	if err != nil {
		return err
	}
	ipc.CloseInherited()
	h := &host{backend: local.New(state), isChild: true}
	if slices.Contains(os.Environ(), tenantsMark) {
		h.backend = local.NewForTenants(state)
	}
	ctx, stop := context.WithCancel(context.Background())
	var sessions sync.WaitGroup
	defer sessions.Wait()
	defer stop()
	for {
		lines, open := receiveLines(control)
		if !open {
			return nil // the parent has gone, or is done
		}
		for _, line := range lines {
			// A parent that is suspended is silent, and has not gone.
			conn := protocol.Open(line, protocol.Options{NoTimeout: true})
			sessions.Go(func() { h.converse(ctx, conn, func(string) bool { return true }) })
		}
	}
}

// receiveLines waits for the parent to send a socket, for one conversation.
func receiveLines(control *net.UnixConn) (lines []*net.UnixConn, open bool) {
	rights := make([]byte, unix.CmsgSpace(4))
	n, size, _, _, err := control.ReadMsgUnix(make([]byte, 1), rights)
	if n == 0 || err != nil {
		return nil, false
	}
	messages, _ := unix.ParseSocketControlMessage(rights[:size])
	for _, message := range messages {
		fds, _ := unix.ParseUnixRights(&message)
		for _, fd := range fds {
			if line, err := ipc.Adopt(os.NewFile(uintptr(fd), name)); err == nil {
				lines = append(lines, line)
			}
		}
	}
	return lines, true
}
