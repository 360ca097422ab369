package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/hosts"
	"github.com/cordon-run/cordon/internal/sandboxnet"
)

// maxOpen is how many connections a run can have at once. Each costs this
// process up to six descriptors.
const maxOpen = 1024

// A Gateway serves one sandbox.
type Gateway struct {
	names      names
	dialer     *dialer
	ledger     ledger
	nameServer net.PacketConn
	listener   *net.TCPListener

	// joining pairs each connect with its accept.
	joining  sync.Mutex
	open     atomic.Int32
	relaying sync.WaitGroup

	running, patient context.Context
	stop, giveUp     context.CancelFunc
}

// Open takes over a sandbox's sockets, also if it fails, and starts its name server.
func Open(sockets sandboxnet.Sockets, pins hosts.Pins, upstream Upstream) (*Gateway, error) {
	namesFile, relayFile := os.NewFile(uintptr(sockets.Names), "names"), os.NewFile(uintptr(sockets.Relay), "relay")
	defer namesFile.Close()
	defer relayFile.Close()
	nameServer, err := net.FilePacketConn(namesFile)
	if err != nil {
		return nil, err
	}
	listener, err := net.FileListener(relayFile)
	if err != nil {
		return nil, errors.Join(err, nameServer.Close())
	}
	g := &Gateway{dialer: newDialer(pins, upstream), nameServer: nameServer, listener: listener.(*net.TCPListener)}
	g.running, g.stop = context.WithCancel(context.Background())
	g.patient, g.giveUp = context.WithCancel(context.Background())
	self, _ := os.Hostname()
	if _, pinned := pins.Lookup(strings.ToLower(self)); !pinned {
		g.names.self = strings.ToLower(self)
	}
	go g.names.serve(nameServer)
	return g, nil
}

// Target returns what the command means by an address. It is false for one of
// the sandbox's own.
func (g *Gateway) Target(peer netip.AddrPort) (hosts.Target, bool) { return g.names.target(peer) }

// Connect dials the target behind peer and joins the command's socket to it. It
// returns what connect(2) should: nil, an errno, or else a [*NearbyError].
func (g *Gateway) Connect(allowed hosts.List, socket int, peer netip.AddrPort) error {
	defer g.open.Add(-1)
	to, _ := g.Target(peer)
	entry := cordon.Connection{Host: to.String()}
	var outside net.Conn
	err := error(unix.ENOBUFS)
	if g.open.Add(1) <= maxOpen {
		outside, entry.Address, err = g.dialer.open(g.running, allowed, to)
	}
	if nearby, ok := errors.AsType[*NearbyError](err); ok {
		return nearby
	}
	if err != nil {
		entry.Error = reason(err)
		g.ledger.add(entry)
		return errnoFor(err)
	}
	if raw, err := outside.(*net.TCPConn).SyscallConn(); err == nil && outside.RemoteAddr().(*net.TCPAddr).IP.IsLoopback() {
		_ = raw.Control(func(fd uintptr) { sandboxnet.Unpace(int(fd)) })
	}
	carried := g.ledger.add(entry)
	inside, outcome := g.join(socket, peer)
	if inside == nil {
		_ = outside.Close()
		return outcome
	}
	g.open.Add(1)
	g.relaying.Go(func() {
		defer g.open.Add(-1)
		carried(relay(g.running, g.patient, inside, outside.(*net.TCPConn)))
	})
	return outcome
}

// reason leaves out what differs from one attempt to the next.
func reason(err error) string {
	if lookup, ok := errors.AsType[*net.DNSError](err); ok && lookup.IsNotFound {
		return "lookup " + lookup.Name + ": no such host"
	} else if ok {
		return "lookup " + lookup.Name + ": the name server failed"
	}
	return err.Error()
}

func errnoFor(err error) unix.Errno {
	if errno, ok := errors.AsType[unix.Errno](err); ok {
		return errno
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return unix.ETIMEDOUT
	}
	return unix.EHOSTUNREACH
}

// join connects the command's socket to the relay and returns the other end,
// with the outcome of that connect.
func (g *Gateway) join(socket int, peer netip.AddrPort) (*net.TCPConn, error) {
	g.joining.Lock()
	defer g.joining.Unlock()
	// The command can fill the relay's queue, and so make a connect wait.
	defer abortOn(g.running, socket)()
	sandboxnet.Unpace(socket)
	outcome := unix.Connect(socket, sandboxnet.RelayFor(socket, peer.Addr()))
	for errors.Is(outcome, unix.EINTR) {
		outcome = unix.Connect(socket, sandboxnet.RelayFor(socket, peer.Addr()))
	}
	if outcome != nil && !errors.Is(outcome, unix.EINPROGRESS) {
		return nil, outcome
	}
	own := sandboxnet.LocalAddress(socket)
	_ = g.listener.SetDeadline(time.Now().Add(2 * time.Second))
	for {
		conn, err := g.listener.AcceptTCP()
		if err != nil {
			return nil, unix.ECONNABORTED
		}
		if from := conn.RemoteAddr().(*net.TCPAddr).AddrPort(); hosts.At(from) == hosts.At(own) {
			return conn, outcome
		}
		_ = conn.Close() // the command dialled the relay by itself
	}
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

// Stop ends the dials that are under way, once the command is gone.
func (g *Gateway) Stop() {
	g.stop()
	_, _ = g.nameServer.Close(), g.listener.Close()
}

// Finish gives what the command sent last some time to go out, and lists the
// connections in a result. No Connect may be under way.
func (g *Gateway) Finish(grace time.Duration, result *cordon.Result) {
	defer g.giveUp()
	defer time.AfterFunc(grace, g.giveUp).Stop()
	g.relaying.Wait()
	result.Connections, result.ConnectionsOmitted = g.ledger.list, g.ledger.omitted
}
