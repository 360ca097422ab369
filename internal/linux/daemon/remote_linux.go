package daemon

import (
	"context"
	"errors"
	"os"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Remote stands for a [boundary.Boundary] in the daemon of a lasting sandbox, and has its methods.
// If this process dies before it has handed over, the daemon ends the run's processes.
type Remote struct {
	request buildRequest
	dial    func() (*conn, error)
	conn    *conn
	// resume is nil unless the sandbox is resumable.
	resume func() error
	hear   func(cordon.Activity)

	stopped, ended chan struct{}
	// replies is closed when the daemon has hung up.
	replies chan message
	asking  sync.WaitGroup
	// finished is set once the result has come, and no process is left.
	finished bool
}

var errSandboxGone = errors.New("the sandbox was stopped, and the command with it")

// NewRemote returns a boundary that is not built yet, in the sandbox that the policy names.
func NewRemote(ctx context.Context, spec boundary.Spec, lacksNamespaces func() bool) *Remote {
	cmd, policy := spec.Command, spec.Policy
	caller := account.Of(policy.Host)
	policy.Workspace = access.Workspace(policy)
	// The daemon knows only its own binary.
	if self, err := os.Executable(); err == nil {
		policy.Files.Protect = slices.Concat(policy.Files.Protect, []string{paths.QuoteGlob(self)})
	}
	id := policy.Sandbox
	var again func() error
	if sandbox, found := Find(spec.State, policy.Workspace, policy.Sandbox); found {
		id = sandbox.ID
		again = func() error { return resume(ctx, spec.State, id, lacksNamespaces) }
	}
	sent := cordon.Command{Args: cmd.Args, Dir: cmd.Dir, Env: cmd.Env, Exports: cmd.Exports, ID: cmd.ID, Linger: cmd.Linger}
	return &Remote{
		resume: again,
		request: buildRequest{
			Command: sent,
			Policy:  policy,
			Layers:  spec.Layers,
			ABI:     spec.ABI,
			Streams: spec.Streams,
			Extra:   spec.Extra,
			Secrets: spec.Secrets,
			Saving:  cmd.Saving,
			Listens: cmd.Activity != nil,
			Trail:   cmd.Trail,
			Host:    cordon.Host{Env: caller.Environ(), Umask: caller.Umask()},
		},
		dial:    func() (*conn, error) { return dial(ctx, spec.State, id) },
		hear:    cmd.Activity,
		stopped: make(chan struct{}, 1),
		ended:   make(chan struct{}),
		replies: make(chan message, 1),
	}
}

// Build is [boundary.Boundary.Build].
func (r *Remote) Build(streams []int) (int, error) {
	const attempts = 3
	for attempt := 1; ; attempt++ {
		terminal, unavailable, err := r.build(streams)
		if !unavailable || r.resume == nil || attempt == attempts {
			return terminal, err
		}
		_ = r.Close()
		if err := r.resume(); err != nil {
			return -1, err
		}
	}
}

func (r *Remote) build(streams []int) (terminal int, unavailable bool, err error) {
	r.conn, err = r.dial()
	if err != nil {
		return -1, true, err
	}
	reply, files, err := exchange(r.conn, message{Op: opBuild, Build: &r.request}, streams...)
	if len(files) == 0 {
		return -1, reply.Unavailable, err
	}
	return files[0], false, err
}

// Start is [boundary.Boundary.Start].
func (r *Remote) Start(ask boundary.Asker) error {
	go r.listen(ask)
	if err := r.conn.Send(message{Op: opStart, Asks: ask != nil}); err != nil {
		return errSandboxGone
	}
	return nil
}

func (r *Remote) listen(ask boundary.Asker) {
	defer close(r.replies)
	withdraw := func() {}
	ended := false
	end := func() {
		withdraw()
		if !ended {
			ended = true
			close(r.ended)
		}
	}
	defer end()
	for {
		m, files, err := r.conn.Receive()
		if err != nil {
			return
		}
		ipc.Close(files)
		switch {
		case m.Op == opEnded:
			end()
		case m.Op == opStopped && len(r.stopped) == 0:
			r.stopped <- struct{}{}
		case m.Op == opAsk && ended: // from a process that has outlived the command
			_ = r.conn.Send(message{Op: opAnswer})
		case m.Op == opAsk:
			withdraw = r.answer(ask, m.Question)
		case m.Op == opActivity:
			r.hear(m.Activity)
		case m.Op == opWithdraw:
			withdraw()
		case m.Op == opReply:
			r.replies <- m
		}
	}
}

func (r *Remote) answer(ask boundary.Asker, question cordon.Question) (withdraw context.CancelFunc) {
	wanted, withdraw := context.WithCancel(context.Background())
	r.asking.Go(func() {
		defer withdraw()
		answer := message{Op: opAnswer}
		question.Pause = func(pause time.Duration) { answer.Pause = pause }
		answer.Grant = ask(wanted, question)
		_ = r.conn.Send(answer) // listen sees a failure
	})
	return withdraw
}

// Signal is [boundary.Boundary.Signal].
func (r *Remote) Signal(signal unix.Signal, all bool) {
	_ = r.conn.Send(message{Op: opSignal, Signal: signal, All: all}) // listen sees a failure
}

// Events say when the command is suspended, and when it has ended. Its other processes may go on.
func (r *Remote) Events() (stopped, ended <-chan struct{}) { return r.stopped, r.ended }

// Report is [boundary.Boundary.Report].
func (r *Remote) Report(flushing context.Context) (*cordon.Result, initproc.Exit, error) {
	r.asking.Wait()
	defer context.AfterFunc(flushing, func() { _ = r.conn.Send(message{Op: opHurry}) })()
	reply, err := r.roundTrip(message{Op: opReport})
	r.finished = reply.Result.Left != cordon.LeftRunning
	return &reply.Result, reply.Exit, err
}

// HandOver passes on the output of the processes that the command left running, and so lets them go on.
func (r *Remote) HandOver(outputs []int) error {
	_, err := r.roundTrip(message{Op: opHandOver}, outputs...)
	if err == nil {
		r.followBackground()
	}
	return err
}

func (r *Remote) roundTrip(m message, files ...int) (message, error) {
	_ = r.conn.Send(m, files...) // listen sees a failure
	reply, open := <-r.replies
	if !open {
		return reply, errSandboxGone
	}
	return reply, reply.err()
}

// Close hangs up. After a run that has finished, it waits until the daemon has closed the boundary.
func (r *Remote) Close() error {
	if r.conn == nil {
		return nil
	}
	if r.finished && r.conn.CloseWrite() == nil {
		_ = r.conn.SetReadDeadline(time.Now().Add(replyTimeout))
		<-r.replies
	}
	return r.conn.Close()
}
