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

// A door is the relay's listener. It pairs each connect with its accept.
type door struct {
	listener *net.TCPListener
	mu       sync.Mutex
	expected map[hosts.Target]*arrival
	// closed ends once no connection is left to hand over.
	closed chan struct{}
}

// An arrival is a socket of the command that is on its way to the relay. Nil is one that is not.
type arrival struct {
	door *door
	from hosts.Target
	conn chan *net.TCPConn
}

func (d *door) serve() {
	defer close(d.closed)
	for {
		conn, err := d.listener.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors
			continue
		}
		from := hosts.At(conn.RemoteAddr().(*net.TCPAddr).AddrPort())
		d.mu.Lock()
		if a := d.expected[from]; a != nil {
			delete(d.expected, from)
			a.conn <- conn
		} else {
			_ = conn.Close() // the command dialled the relay by itself
		}
		d.mu.Unlock()
	}
}

// knock connects the command's socket to the relay, and returns the outcome of that connect.
func (d *door) knock(ctx context.Context, socket int, peer netip.AddrPort) (*arrival, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	// The command can fill the relay's queue, and so make a connect wait.
	defer abortOn(ctx, socket)()
	netns.Unpace(socket)
	outcome := unix.Connect(socket, RelayFor(socket, peer.Addr(), d.listener.Addr().(*net.TCPAddr).Port))
	for errors.Is(outcome, unix.EINTR) {
		outcome = unix.Connect(socket, RelayFor(socket, peer.Addr(), d.listener.Addr().(*net.TCPAddr).Port))
	}
	if outcome != nil && !errors.Is(outcome, unix.EINPROGRESS) {
		return nil, outcome
	}
	a := &arrival{d, hosts.At(LocalAddress(socket)), make(chan *net.TCPConn, 1)}
	d.expected[a.from] = a
	return a, outcome
}

// putOff leaves a non-blocking socket connecting, with no answer from the relay.
func (d *door) putOff(ctx context.Context, socket int, peer netip.AddrPort) *arrival {
	if flags, err := unix.FcntlInt(uintptr(socket), unix.F_GETFL, 0); err != nil || flags&unix.O_NONBLOCK == 0 {
		return nil
	}
	netns.Mute(socket, true)
	a, _ := d.knock(ctx, socket, peer)
	if a == nil {
		netns.Mute(socket, false)
	}
	return a
}

// letIn is knock for a socket that may have been put off.
func (d *door) letIn(ctx context.Context, socket int, peer netip.AddrPort, putOff *arrival) (*arrival, error) {
	if putOff == nil {
		return d.knock(ctx, socket, peer)
	}
	netns.Mute(socket, false)
	return putOff, unix.EINPROGRESS
}

// turnAway fails the connect of a socket that was put off.
func (a *arrival) turnAway(socket int) {
	if a != nil {
		_ = unix.Shutdown(socket, unix.SHUT_RDWR)
		netns.Mute(socket, false)
		if conn := a.forget(); conn != nil {
			_ = conn.Close()
		}
	}
}

// await returns the relay's end, or nil if the command has given up.
func (a *arrival) await(ctx context.Context) *net.TCPConn {
	if a == nil {
		return nil
	}
	select {
	case conn := <-a.conn:
		return conn
	case <-a.door.closed:
	case <-ctx.Done():
	case <-time.After(dialTimeout + 2*time.Second): // retries are never further apart than all before
	}
	return a.forget()
}

func (a *arrival) forget() *net.TCPConn {
	a.door.mu.Lock()
	defer a.door.mu.Unlock()
	if a.door.expected[a.from] == a {
		delete(a.door.expected, a.from)
	}
	select {
	case conn := <-a.conn:
		return conn
	default:
		return nil
	}
}

// close first hands over what has arrived, as a command can connect, send and exit at once.
func (d *door) close() {
	for range 50 {
		d.mu.Lock()
		waiting := len(d.expected)
		d.mu.Unlock()
		if waiting == 0 {
			break
		}
		time.Sleep(2 * time.Millisecond)
	}
	_ = d.listener.Close()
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
