// Package fleet hands runs to workers through NATS, by carrying the worker backend's own protocol.
//
// A JetStream work queue holds tickets, which say only who waits. A worker with a free slot
// pulls one and claims it, the requester accepts one claim, and the two talk over a line
// of their own. The start is a message on that line, so no redelivery can repeat a command.
package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/worker"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

var (
	errClosed  = errors.New("the connection to the fleet has been closed")
	errOffline = errors.New("NATS is not connected")
)

// A node is what a server and a worker both have.
type node struct {
	nats  *nats.Conn
	names names
	pace  pace
	// life ends when closing begins. lines counts those that have yet to say goodbye.
	life  context.Context
	end   context.CancelFunc
	lines atomic.Int64
}

func join(ctx context.Context, o Options, inbox func(names) string) (*node, error) {
	n := &node{names: names(cmp.Or(o.Name, "cordon")), pace: cmp.Or(o.pace, usualPace)}
	options, err := o.security()
	if err != nil {
		return nil, err
	}
	if !fleetName.MatchString(string(n.names)) {
		return nil, cordon.GateEnabled.Refuse("use up to 64 lower-case letters, digits and hyphens",
			"%.100q cannot be a fleet's name", o.Name)
	}
	options = append(options,
		nats.Name("cordon"), nats.CustomInboxPrefix(inbox(n.names)),
		nats.MaxReconnects(-1), nats.IgnoreAuthErrorAbort(),
		nats.ReconnectWait(n.pace.tick()), nats.ReconnectJitter(n.pace.tick(), n.pace.tick()),
		nats.PingInterval(3*time.Second), nats.FlusherTimeout(10*time.Second), nats.ReconnectOnFlusherError(),
		// What matters is sent again, and a request that has been given up must not arrive later.
		nats.ReconnectBufSize(-1), nats.NoCallbacksAfterClientClose(),
		nats.ErrorHandler(func(_ *nats.Conn, _ *nats.Subscription, err error) {
			slog.Warn("NATS reports an error", "error", err)
		}),
		nats.DisconnectErrHandler(func(_ *nats.Conn, err error) { slog.Warn("NATS is disconnected", "error", err) }),
		nats.ReconnectHandler(func(*nats.Conn) { slog.Info("NATS is connected again") }),
	)
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	n.nats, err = nats.Connect(o.URL, options...)
	if err != nil { // within two seconds for each address
		return nil, cordon.GateEnabled.Refuse("check its address, its certificate and the credentials",
			"NATS cannot be reached: %v", err)
	}
	n.life, n.end = context.WithCancel(context.Background())
	return n, nil
}

// leave gives the lines a moment to say goodbye, which spares their other ends the wait.
func (n *node) leave() {
	n.end()
	deadline := time.Now().Add(n.pace.again())
	for n.lines.Load() > 0 && n.nats.IsConnected() && time.Now().Before(deadline) {
		time.Sleep(5 * time.Millisecond)
	}
	n.nats.Close()
}

// A Fleet is a server's connection to the workers and to the other servers. It is safe for concurrent use.
type Fleet struct {
	*node
	id, token string
	queue     queue
	roll      roll
}

// Connect fails if NATS cannot be reached now. After that it reconnects for ever.
func Connect(ctx context.Context, o Options) (*Fleet, error) {
	n, err := join(ctx, o, names.serverInbox)
	if err != nil {
		return nil, err
	}
	f := &Fleet{node: n, id: rand.Text(), token: o.Token}
	f.queue.waiting, f.roll.seen = map[string]*ticket{}, map[string]time.Time{}
	_, claimsErr := n.nats.Subscribe(n.names.claims(f.id), f.claimed)
	_, rollErr := n.nats.Subscribe(n.names.present(f.id), f.roll.note)
	// NATS refuses a subscription only afterwards.
	if err := cmp.Or(claimsErr, rollErr, n.nats.Flush(), n.nats.LastError()); err != nil {
		n.leave()
		return nil, fmt.Errorf("joining the fleet: %w", err)
	}
	return f, nil
}

// Close ends the runs of all its backends, whether they wait or have started.
func (f *Fleet) Close() error {
	f.leave()
	return nil
}

// Ready returns nil while NATS is connected.
func (f *Fleet) Ready() error {
	switch {
	case f.life.Err() != nil:
		return errClosed
	case !f.nats.IsConnected():
		return errOffline
	}
	return nil
}

// Backend returns a [cordon.Foreign] that holds nothing, and needs no closing. No command can see stateDir.
func (f *Fleet) Backend(stateDir, tenant string) cordon.Backend {
	return worker.NewPooled(stateDir, protocol.Pool{Token: f.token, Tenant: tenant, Has: f.has, Dial: f.dial})
}
