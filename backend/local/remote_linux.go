package local

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A remote is a cell in the keeper of a lasting sandbox. If this process dies
// before it has handed over, the keeper ends the cell's processes.
type remote struct {
	order order
	dial  func(state string) (*line, error)
	line  *line

	stopped, ended chan struct{}
	// replies is closed when the keeper has hung up.
	replies chan note
	asking  sync.WaitGroup
}

var errSandboxGone = errors.New("the sandbox was stopped, and the command with it")

func newRemote(ctx context.Context, c *cell) *remote {
	cmd := cordon.Command{Args: c.cmd.Args, Dir: c.cmd.Dir, Env: c.cmd.Env, ID: c.cmd.ID, Linger: c.cmd.Linger}
	policy := c.policy
	policy.Workspace = access.Workspace(policy)
	// The keeper knows only its own.
	if self, err := os.Executable(); err == nil {
		policy.Files.Protect = slices.Concat(policy.Files.Protect, []string{paths.QuoteGlob(self)})
	}
	return &remote{
		order:   order{Command: cmd, Policy: policy, Layers: c.layers, ABI: c.abi, Streams: c.kinds, Environ: os.Environ(), Umask: paths.Umask()},
		dial:    func(state string) (*line, error) { return dialKeeper(ctx, state, policy.Sandbox) },
		stopped: make(chan struct{}, 1), ended: make(chan struct{}), replies: make(chan note, 1),
	}
}

func (r *remote) build(state string, streams []int) (terminal int, err error) {
	if r.line, err = r.dial(state); err != nil {
		return -1, err
	}
	_, files, err := exchange(r.line, note{Op: opBuild, Order: &r.order}, streams...)
	if len(files) == 0 {
		return -1, err
	}
	return files[0], err
}

func (r *remote) start(ask asker) error {
	go r.listen(ask)
	if r.line.Send(note{Op: opStart, Asks: ask != nil}) != nil {
		return errSandboxGone
	}
	return nil
}

func (r *remote) listen(ask asker) {
	ended, withdraw := r.ended, context.CancelFunc(func() {})
	defer close(r.replies)
	for {
		n, files, err := r.line.Receive()
		ipc.Close(files)
		switch {
		case err != nil || n.Op == opEnded:
			if withdraw(); ended != nil {
				close(ended)
			}
			if ended = nil; err != nil {
				return
			}
		case n.Op == opStopped && len(r.stopped) == 0:
			r.stopped <- struct{}{}
		case n.Op == opAsk && ended == nil: // from a process that has outlived the command
			_ = r.line.Send(note{Op: opAnswer})
		case n.Op == opAsk:
			withdraw = r.answer(ask, n.Question)
		case n.Op == opWithdraw:
			withdraw()
		case n.Op == opReply:
			r.replies <- n
		}
	}
}

func (r *remote) answer(ask asker, question cordon.Question) (withdraw context.CancelFunc) {
	wanted, withdraw := context.WithCancel(context.Background())
	r.asking.Go(func() {
		defer withdraw()
		_ = r.line.Send(note{Op: opAnswer, Grant: ask(wanted, question)}) // listen sees a failure
	})
	return withdraw
}

func (r *remote) signal(signal unix.Signal, all bool) {
	_ = r.line.Send(note{Op: opSignal, Signal: signal, All: all}) // listen sees a failure
}

func (r *remote) events() (stopped, ended <-chan struct{}) { return r.stopped, r.ended }

func (r *remote) request(n note, files ...int) (note, error) {
	_ = r.line.Send(n, files...) // listen sees a failure
	reply, open := <-r.replies
	if !open {
		return reply, errSandboxGone
	}
	return reply, reply.err()
}

func (r *remote) report(flushing context.Context) (*cordon.Result, initproc.Exit, error) {
	r.asking.Wait()
	defer context.AfterFunc(flushing, func() { _ = r.line.Send(note{Op: opHurry}) })()
	reply, err := r.request(note{Op: opReport})
	return &reply.Result, reply.Exit, err
}

func (r *remote) handOver(outputs []int) error {
	_, err := r.request(note{Op: opHandOver}, outputs...)
	return err
}

func (r *remote) close() error {
	if r.line == nil {
		return nil
	}
	return r.line.Close()
}
