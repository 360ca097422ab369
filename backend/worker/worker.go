// Package worker runs commands in another process, and checks what it answers.
//
// With no options that process is a child: the program starts itself again, and
// is taken over before main runs. Otherwise it is a [Server] with files of its
// own, which gets a copy of the workspace and sends back what changed.
//
// The checks catch a worker that is broken, out of date or confused. They do not
// catch one that lies consistently.
package worker

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/worker/protocol"
)

const name = "worker"

// Options say where the worker is.
type Options struct {
	// Address is "" for a child process, "unix:PATH" or "tls://HOST:PORT".
	Address string
	// Token is the server's. Over a unix socket its own user needs none.
	Token string
	// CAFile has, in PEM, the certificates to trust in place of the system's.
	CAFile string
	// ForTenants has a child process run commands as local.NewForTenants does. A [Server] always does.
	ForTenants bool
}

// A Backend is a [cordon.Foreign] that is safe for concurrent use.
type Backend struct {
	state, token string
	// shared says that the worker sees this host's files.
	shared    bool
	transport func() (transport, error)
	waits     waits
	known     known
	// pool is set if each conversation may be with another worker.
	pool *protocol.Pool

	life context.Context
	stop context.CancelFunc
}

var _ cordon.Foreign = (*Backend)(nil)

// A transport opens a line to the worker for each conversation.
type transport interface {
	// dial also returns what to call if the worker stops answering.
	dial(ctx context.Context, hello protocol.Hello) (line io.ReadWriteCloser, giveUp func(), err error)
	close()
}

// waits say how long the worker may take: to greet, to wait for its turn and
// move files, and to answer once the command must have ended.
type waits struct{ greeting, files, answer time.Duration }

// New returns the backend, and starts nothing. Options that make no sense are a
// refusal at first use. No command can see stateDir.
func New(stateDir string, o Options) *Backend {
	b := &Backend{
		state:  paths.Canonical(stateDir),
		token:  o.Token,
		shared: o.Address == "",
		waits:  waits{greeting: 30 * time.Second, files: 10 * time.Minute, answer: 30 * time.Second},
	}
	b.life, b.stop = context.WithCancel(context.Background())
	b.transport = sync.OnceValues(func() (transport, error) { return o.transport(b.state) })
	return b
}

// Close ends the runs that are going on, and the child process if there is one.
func (b *Backend) Close() error {
	b.stop()
	if t, err := b.transport(); err == nil {
		t.close()
	}
	return nil
}

// HasInterpreter reports whether the worker binds this name.
func (b *Backend) HasInterpreter(ctx context.Context, name string) (bool, error) {
	if b.pool != nil {
		return b.pool.Has(ctx, name)
	}
	hello := protocol.Hello{}
	if b.shared {
		hello.Names, hello.Search = []string{name}, os.Getenv("PATH")
	} else if b.known.has(name) {
		return true, nil
	}
	t, welcome, err := b.greet(ctx, hello)
	if err != nil {
		return false, err
	}
	t.conn.Close()
	if !b.shared {
		b.known.hold(hello, welcome.Bindings)
	}
	return bound(welcome.Bindings, name) != nil, nil
}

// greet opens a conversation.
func (b *Backend) greet(ctx context.Context, hello protocol.Hello) (*conversation, *protocol.Welcome, error) {
	hello.Version, hello.Token = protocol.Version, b.token
	if b.pool != nil {
		hello.Tenant = b.pool.Tenant
	}
	t, welcome, err := b.greetOnce(ctx, hello)
	// The child may have died unnoticed since the last request. Nothing has been asked of it yet.
	if failure, ok := errors.AsType[*cordon.Failure](err); ok && b.shared && failure.Kind == cordon.FailureLost {
		return b.greetOnce(ctx, hello)
	}
	return t, welcome, err
}

func (b *Backend) greetOnce(ctx context.Context, hello protocol.Hello) (*conversation, *protocol.Welcome, error) {
	way, err := b.transport()
	switch {
	case err != nil:
		return nil, nil, err
	case ctx.Err() != nil:
		return nil, nil, ctx.Err()
	case b.life.Err() != nil:
		return nil, nil, cordon.GateEnabled.Refuse("make a new one", "the worker backend has been closed")
	}
	dialing := ctx
	if b.pool == nil { // a pool has a queue, and a bound of its own
		var cancel context.CancelFunc
		dialing, cancel = context.WithTimeout(ctx, b.waits.greeting)
		defer cancel()
	}
	line, giveUp, err := way.dial(dialing, hello)
	if err != nil && ctx.Err() != nil {
		return nil, nil, ctx.Err()
	} else if err != nil {
		return nil, nil, &cordon.Failure{
			Kind:    cordon.FailureUnreachable,
			Message: "the worker cannot be reached: " + err.Error(),
		}
	}
	t := &conversation{conn: protocol.Open(line, protocol.Options{}), giveUp: giveUp}
	detach := context.AfterFunc(b.life, t.conn.Close)
	context.AfterFunc(t.conn.Context(), func() { detach() })

	var m protocol.Message
	err = t.within(ctx, b.waits.greeting, func() (err error) {
		m, err = t.ask(protocol.Message{Hello: &hello})
		if m.Failed != nil {
			return t.fail(cordon.FailureUnreachable, "the worker turned this requester away: %s", clip(m.Failed.Reason))
		}
		if err == nil && (m.Welcome == nil || !soundBindings(m.Welcome.Bindings)) {
			return t.fail(cordon.FailureGarbled, "the worker's greeting is malformed")
		}
		return err
	})
	if err != nil {
		if failure, ok := errors.AsType[*cordon.Failure](err); ok && failure.Kind == cordon.FailureLost {
			giveUp()
		}
		t.conn.Close()
		return nil, nil, err
	}
	return t, m.Welcome, nil
}
