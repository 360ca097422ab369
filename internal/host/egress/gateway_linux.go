package egress

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/activity"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// A Gateway serves one run.
type Gateway struct {
	*Network
	// Inspector, if not nil, is set before the first connection.
	Inspector Inspector
	// Feed, if not nil, is told of each connection. It is set before the first too.
	Feed *activity.Feed

	dialer   *dialer
	ledger   ledger
	links    links
	relaying sync.WaitGroup

	// running ends with the command, and flushing once what it sent last is no longer passed on.
	running, flushing context.Context
	stop, giveUp      context.CancelFunc
}

// Gateway returns the way out of the network for one run.
func (n *Network) Gateway(pins hosts.Pins, upstream Upstream) *Gateway {
	g := &Gateway{Network: n, dialer: newDialer(pins, upstream)}
	g.running, g.stop = context.WithCancel(context.Background())
	g.flushing, g.giveUp = context.WithCancel(context.Background())
	return g
}

// Target returns what the command means by an address. It is false for one of
// the sandbox's own.
func (g *Gateway) Target(peer netip.AddrPort) (hosts.Target, bool) { return g.names.target(peer) }

// connectWait is how long a thread waits in a connect that is not meant to block.
// One that is postponed goes on only when it is next retried, a second later.
const connectWait = 500 * time.Millisecond

// Connect dials the target behind peer and joins the command's socket to it. It
// returns what connect(2) should: nil, an errno, or else a [*NearbyError]. If
// it has called inProgress, the command learns the outcome from its socket.
// program is the caller's name, which only a host that is inspected needs.
func (g *Gateway) Connect(
	allowed hosts.List, socket int, peer netip.AddrPort, program string, inProgress func(),
) error {
	to, _ := g.Target(peer)
	entry := cordon.Connection{Host: to.String()}
	var pending *pendingConn
	var outside net.Conn
	l, err := g.links.add()
	if err == nil {
		dialled := make(chan struct{})
		go func() {
			defer close(dialled)
			outside, entry.Address, err = g.dialer.open(g.running, allowed, to)
		}()
		select {
		case <-dialled:
		case <-time.After(connectWait):
			pending = g.relay.postpone(g.running, socket, peer)
			if pending != nil {
				inProgress()
			}
			<-dialled
		}
	}
	if err != nil {
		g.links.remove(l)
		pending.reject(socket)
		if nearby, ok := errors.AsType[*NearbyError](err); ok {
			return nearby
		}
		entry.Error = reason(err)
		g.note(entry)
		return errnoFor(err)
	}
	carried := g.note(entry)
	pending, outcome := g.relay.complete(g.running, socket, peer, pending)
	g.relaying.Go(func() {
		defer g.links.remove(l)
		if inside := pending.await(g.flushing); inside != nil {
			g.links.join(l, inside, outside.(*net.TCPConn))
			carried(g.carry(allowed, Link{To: to, Program: program, Inside: inside, Outside: outside.(*net.TCPConn)}))
		}
		_ = outside.Close()
	})
	return outcome
}

// note counts one connection, and returns the way to count its bytes.
func (g *Gateway) note(entry cordon.Connection) (carried func(Outcome)) {
	inLedger := g.ledger.add(entry)
	opened := entry
	opened.Count = 1
	g.Feed.Connected(opened)
	return func(outcome Outcome) {
		inLedger(outcome)
		entry.BytesSent, entry.BytesReceived, entry.Error = outcome.Sent, outcome.Received, outcome.Error
		g.Feed.Connected(entry)
	}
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

// Stop ends the dials that are under way, once the command is gone.
func (g *Gateway) Stop() { g.stop() }

// longestFlush bounds how long a slow host can keep a run from ending.
const longestFlush = time.Minute

// Finish lets what the command sent last go out, for as long as the hosts take some
// of it within each grace. No Connect may be under way.
func (g *Gateway) Finish(ctx context.Context, grace time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, longestFlush)
	defer cancel()
	go func() {
		defer g.giveUp()
		for before := g.links.delivered(); ; {
			select {
			case <-g.flushing.Done():
			case <-time.After(grace):
			}
			now := g.links.delivered()
			if now == before || ctx.Err() != nil {
				return
			}
			before = now
		}
	}()
	g.relaying.Wait()
	g.giveUp()
}

// List puts the connections so far in a result. Bytes count once a connection has ended.
func (g *Gateway) List(result *cordon.Result) {
	g.ledger.mu.Lock()
	defer g.ledger.mu.Unlock()
	result.Connections, result.ConnectionsOmitted = slices.Clone(g.ledger.list), g.ledger.omitted
}
