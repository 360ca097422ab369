package httpproxy

import (
	"context"
	"crypto/x509"
	"errors"
	"net"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
)

// init takes over a process that [inspect.Start] has started, and returns in any other.
func init() {
	inspect.Linked = true
	if len(os.Args) != 1 || os.Args[0] != inspect.ProcessName || !slices.Contains(os.Environ(), inspect.ProcessMark) {
		return
	}
	// Not on this goroutine, which is tied to its thread and so is slow to wake.
	failed := make(chan error)
	go func() { failed <- serve() }()
	if <-failed != nil {
		os.Exit(1)
	}
	os.Exit(0)
}

type proxy struct {
	inspect.Setup
	parent    *inspect.Conn
	authority *authority
	roots     func() *x509.CertPool
	// trustedFor has each target for which the command has taken Cordon's certificate.
	trustedFor sync.Map

	mu       sync.Mutex
	lastCall uint64
	calls    map[uint64]chan reply
	aborts   map[uint64]context.CancelFunc
}

// A reply may come with a socket.
type reply struct {
	inspect.Message
	socket net.Conn
}

// serve returns when the process that started it hangs up.
func serve() error {
	ipc.CloseInherited()
	// No core dump, and no debugger of the same user.
	if err := unix.Prctl(unix.PR_SET_DUMPABLE, 0, 0, 0, 0); err != nil {
		return err
	}
	parent, err := ipc.Over[inspect.Message](os.Stdin)
	if err != nil {
		return err
	}
	p := &proxy{parent: parent, calls: map[uint64]chan reply{}, aborts: map[uint64]context.CancelFunc{}}
	if err := p.setUp(); err != nil {
		return errors.Join(err, parent.Send(inspect.Message{Op: inspect.OpReply, Error: err.Error()}))
	}
	p.send(inspect.Message{Op: inspect.OpReply})
	go p.roots() // while the sandbox is being built
	for {
		m, files, err := parent.Receive()
		if err != nil {
			return nil //nolint:nilerr // the run is over
		}
		p.take(m, adopt(files))
	}
}

func (p *proxy) setUp() error {
	m, _, err := p.parent.Receive()
	if err != nil {
		return err
	}
	if m.Setup == nil || m.Setup.Protocol != inspect.Protocol {
		return errors.New("it is of another version")
	}
	p.Setup = *m.Setup
	p.roots = sync.OnceValue(func() *x509.CertPool { return loadRoots(p.Trust.Roots) })
	p.authority, err = newAuthority(p.Domains, p.Ranges)
	if err != nil {
		return err
	}
	return writeStores(p.Trust, p.authority.certificate.Raw)
}

// adopt leaves out a descriptor that cannot be used.
func adopt(files []int) (sockets []net.Conn) {
	for _, fd := range files {
		file := os.NewFile(uintptr(fd), "socket")
		if socket, err := net.FileConn(file); err == nil {
			sockets = append(sockets, socket)
		}
		_ = file.Close()
	}
	return sockets
}

func (p *proxy) take(m inspect.Message, sockets []net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case m.Op == inspect.OpLink:
		ctx, abort := context.WithCancel(context.Background())
		p.aborts[m.Link] = abort
		go p.carry(ctx, m, sockets)
	case m.Op == inspect.OpAbort && p.aborts[m.Link] != nil:
		p.aborts[m.Link]()
	case m.Op == inspect.OpReply && p.calls[m.Call] != nil:
		p.calls[m.Call] <- reply{m, append(sockets, nil)[0]}
		delete(p.calls, m.Call)
	default:
		closeAll(sockets)
	}
}

func closeAll(sockets []net.Conn) {
	for _, socket := range sockets {
		_ = socket.Close()
	}
}

func (p *proxy) carry(ctx context.Context, m inspect.Message, sockets []net.Conn) {
	closed := inspect.Message{Op: inspect.OpClosed, Link: m.Link}
	l, err := newLink(p, m, sockets)
	if err == nil {
		closed.Outcome = l.serve(ctx)
	} else {
		closeAll(sockets)
		closed.Outcome.Error = err.Error()
	}
	p.mu.Lock()
	p.aborts[m.Link]()
	delete(p.aborts, m.Link)
	p.mu.Unlock()
	p.send(closed)
}

// send ignores a failure, which the next receive meets too.
func (p *proxy) send(m inspect.Message) { _ = p.parent.Send(m) }

// call sends a message and waits for its reply. The reply has the call's number even with an error.
func (p *proxy) call(ctx context.Context, m inspect.Message) (reply, error) {
	replied := make(chan reply, 1)
	p.mu.Lock()
	p.lastCall++
	m.Call = p.lastCall
	p.calls[m.Call] = replied
	p.mu.Unlock()
	p.send(m)
	select {
	case r := <-replied:
		if r.Error != "" {
			return r, errors.New(r.Error)
		}
		return r, nil
	case <-ctx.Done():
		go func() {
			if late := <-replied; late.socket != nil {
				_ = late.socket.Close()
			}
		}()
		return reply{Message: m}, ctx.Err()
	}
}
