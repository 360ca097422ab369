package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// A relayListener listens inside the sandbox. It pairs each connect with its accept.
type relayListener struct {
	listener *net.TCPListener
	mu       sync.Mutex
	expected map[hosts.Target]*pendingConn
	// closed ends once no connection is left to hand over.
	closed chan struct{}
}

// A pendingConn is a socket of the command that is on its way to the relay. Nil is one that is not.
type pendingConn struct {
	relay *relayListener
	from  hosts.Target
	conn  chan *net.TCPConn
}

func (r *relayListener) serve() {
	defer close(r.closed)
	for {
		conn, err := r.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors
			continue
		}
		from := hosts.At(conn.RemoteAddr().(*net.TCPAddr).AddrPort())
		r.mu.Lock()
		if a := r.expected[from]; a != nil {
			delete(r.expected, from)
			a.conn <- conn
		} else {
			_ = conn.Close() // the command dialled the relay by itself
		}
		r.mu.Unlock()
	}
}

// connect connects the command's socket to the relay, and returns the outcome of that connect.
func (r *relayListener) connect(ctx context.Context, socket int, peer netip.AddrPort) (*pendingConn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The command can fill the relay's queue, and so make a connect wait.
	defer abortOn(ctx, socket)()
	netns.Unpace(socket)
	outcome := unix.Connect(socket, RelayFor(socket, peer.Addr(), r.listener.Addr().(*net.TCPAddr).Port))
	for errors.Is(outcome, unix.EINTR) {
		outcome = unix.Connect(socket, RelayFor(socket, peer.Addr(), r.listener.Addr().(*net.TCPAddr).Port))
	}
	if outcome != nil && !errors.Is(outcome, unix.EINPROGRESS) {
		return nil, outcome
	}
	a := &pendingConn{r, hosts.At(LocalAddress(socket)), make(chan *net.TCPConn, 1)}
	r.expected[a.from] = a
	return a, outcome
}

// postpone leaves a non-blocking socket connecting, with no answer from the relay.
func (r *relayListener) postpone(ctx context.Context, socket int, peer netip.AddrPort) *pendingConn {
	if flags, err := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK == 0 {
		return nil
	}
	netns.Mute(socket, true)
	a, _ := r.connect(ctx, socket, peer)
	if a == nil {
		netns.Mute(socket, false)
	}
	return a
}

// complete is connect for a socket that may have been postponed.
func (r *relayListener) complete(
	ctx context.Context, socket int, peer netip.AddrPort, postponed *pendingConn,
) (*pendingConn, error) {
	if postponed == nil {
		return r.connect(ctx, socket, peer)
	}
	netns.Mute(socket, false)
	return postponed, unix.EINPROGRESS
}

// reject fails the connect of a socket that was postponed.
func (a *pendingConn) reject(socket int) {
	if a != nil {
		_ = unix.Shutdown(socket, unix.SHUT_RDWR)
		netns.Mute(socket, false)
		if conn := a.forget(); conn != nil {
			_ = conn.Close()
		}
	}
}

// await returns the relay's end, or nil if the command has given up.
func (a *pendingConn) await(ctx context.Context) *net.TCPConn {
	if a == nil {
		return nil
	}
	select {
	case conn := <-a.conn:
		return conn
	case <-a.relay.closed:
	case <-ctx.Done():
	case <-time.After(dialTimeout + 2*time.Second): // retries are never further apart than all before
	}
	return a.forget()
}

func (a *pendingConn) forget() *net.TCPConn {
	a.relay.mu.Lock()
	defer a.relay.mu.Unlock()
	if a.relay.expected[a.from] == a {
		delete(a.relay.expected, a.from)
	}
	select {
	case conn := <-a.conn:
		return conn
	default:
		return nil
	}
}

// close first hands over what has arrived, as a command can connect, send and exit at once.
func (r *relayListener) close() {
	for range 50 {
		r.mu.Lock()
		waiting := len(r.expected)
		r.mu.Unlock()
		if waiting == 0 {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	_ = r.listener.Close()
}

// abortOn shuts a socket down if ctx ends before the returned function is called.
func abortOn(ctx context.Context, socket int) (stop func()) {
	aborted := make(chan struct{})
	keep := context.AfterFunc(ctx, func() {
		_ = unix.Shutdown(socket, unix.SHUT_RDWR)
		close(aborted)
	})
	return func() {
		if !keep() {
			<-aborted // or the number could be another file's by then
		}
	}
}
