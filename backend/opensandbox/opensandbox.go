// Package opensandbox runs commands in containers of an OpenSandbox server.
//
// The container gets a copy of the workspace, less what the policy hides. What
// the command changes comes back as far as the policy allows. The server is
// trusted to isolate its containers, and nothing that a container says is.
package opensandbox

import (
	"context"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
)

const backendName = "opensandbox"

// A Backend is safe for concurrent use.
type Backend struct {
	options Options
	// unfit is the refusal of the options.
	unfit  error
	server *server
	now    func() time.Time
	// With reuse a run holds turn from Prepare until it has ended. probing guards programs.
	turn, probing lock
	programs      []string

	mu     sync.Mutex
	idle   *sandbox
	closed bool
}

var _ cordon.Foreign = (*Backend)(nil)

// New returns the backend, and does not contact the server. If the options are
// unsound, every use of it is a [*cordon.Refusal].
func New(o Options) *Backend {
	o = o.withDefaults()
	return &Backend{
		options: o, unfit: o.check(), server: newServer(o), turn: make(lock, 1), probing: make(lock, 1),
		// The monotonic clock stands still while this host sleeps, and the server's does not.
		now: func() time.Time { return time.Now().Round(0) },
	}
}

// HasInterpreter looks in the image's PATH. The first call starts a sandbox,
// which is kept for the next run.
func (b *Backend) HasInterpreter(ctx context.Context, name string) (bool, error) {
	if b.unfit != nil {
		return false, b.unfit
	}
	if err := b.probing.take(ctx); err != nil {
		return false, err
	}
	defer b.probing.give()
	if b.programs == nil {
		box, err := b.start(ctx, plainSpec())
		if err != nil {
			return false, b.server.explain(ctx, "start a sandbox", err, false)
		}
		var list strings.Builder
		if err := box.ask(ctx, programsScript(b.options.Env), &list, maxAnswer); err != nil {
			_ = box.kill() // its lifetime ends it otherwise
			return false, b.server.explain(ctx, "list the image's programs", err, false)
		}
		b.programs = strings.Split(list.String(), "\x00")
		_ = b.keep(box)
	}
	return name != "" && slices.Contains(b.programs, name), nil
}

// Close kills the sandbox that waits for a run. One that is in use is killed when its run ends.
func (b *Backend) Close() error {
	b.mu.Lock()
	box := b.idle
	b.idle, b.closed = nil, true
	b.mu.Unlock()
	return box.kill()
}

// A lock is a mutex that a context can stop waiting for.
type lock chan struct{}

func (l lock) take(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (l lock) try() bool {
	select {
	case l <- struct{}{}:
		return true
	default:
		return false
	}
}

func (l lock) give() { <-l }
