package daemon

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/supervise"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A run is one command in the daemon, from its start until the last of its processes is gone.
type run struct {
	id       string
	grace    time.Duration
	boundary *boundary.Boundary
	caller   *conn
	sandbox  *daemon
	relay    *relay

	// asks says that the caller answers questions.
	asks    bool
	answers chan message
	// flushing ends when the caller is in a hurry.
	flushing context.Context
	hurry    context.CancelFunc
	// reportDue is closed when the caller asks for the result or has gone.
	reportDue     chan struct{}
	markReportDue func()
	// over is closed once final is set and the boundary is closed.
	over  chan struct{}
	final cordon.Background
	log   *outputLog

	mu sync.Mutex
	// foregroundOnly is set once its processes may not outlive the command, and background once they do.
	foregroundOnly, background bool
	// closing keeps the boundary open while it is looked into.
	closing sync.Mutex
}

func newRun(b *boundary.Boundary, request *buildRequest, caller *conn) *run {
	r := &run{
		id:             request.Command.ID,
		grace:          access.WithDefaults(request.Policy.Limits).Grace,
		boundary:       b,
		caller:         caller,
		log:            &outputLog{},
		answers:        make(chan message, 1),
		reportDue:      make(chan struct{}),
		over:           make(chan struct{}),
		foregroundOnly: !request.Command.Linger,
	}
	r.flushing, r.hurry = context.WithCancel(context.Background())
	r.markReportDue = sync.OnceFunc(func() { close(r.reportDue) })
	return r
}

func (r *run) observe() error {
	if r.asks {
		return r.boundary.Observe(r.ask)
	}
	return r.boundary.Observe(nil)
}

// serveCaller does as the caller says. If that hangs up with no handing over, the processes end.
func (r *run) serveCaller() {
	defer r.markReportDue()
	defer close(r.answers)
	for {
		m, files, err := r.caller.Receive()
		if err != nil {
			r.hurry()
			r.signalAll(unix.SIGKILL)
			r.markReportDue()
			<-r.over // for which [Remote.Close] may be waiting
			return
		}
		switch m.Op {
		case opSignal:
			if m.All || supervise.AsksToEnd(m.Signal) {
				r.forbidBackground()
			}
			r.boundary.Signal(m.Signal, m.All)
		case opAnswer:
			if len(r.answers) == 0 {
				r.answers <- m
			}
		case opHurry:
			r.hurry()
		case opReport:
			r.markReportDue()
		case opHandOver:
			r.log.follow(files)
			_ = r.caller.Send(message{})
			return
		}
		ipc.Close(files)
	}
}

// forbidBackground reports whether it was in time.
func (r *run) forbidBackground() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.foregroundOnly = true
	return !r.background
}

// enterBackground decides whether the processes that a command has left may go on.
func (r *run) enterBackground(exit initproc.Exit) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.background = !r.foregroundOnly && !exit.OverMemory && !exit.OverProcs
	return r.background
}

func (r *run) wentToBackground() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.background
}

func (r *run) signalAll(signal unix.Signal) {
	r.forbidBackground()
	r.boundary.Signal(signal, true)
}

// terminate ends it without waiting for its caller, which may be suspended.
func (r *run) terminate(signal unix.Signal) {
	if r.isOver() {
		return
	}
	r.markReportDue()
	r.signalAll(signal)
	if signal == unix.SIGKILL {
		r.hurry()
	}
}

// ask gets nothing for a process that has outlived its command.
func (r *run) ask(wanted context.Context, question cordon.Question) cordon.Grant {
	select {
	case <-r.reportDue:
		return cordon.Grant{}
	default:
	}
	_ = r.caller.Send(message{Op: opAsk, Question: question}) // serveCaller sees a failure
	defer context.AfterFunc(wanted, func() { _ = r.caller.Send(message{Op: opWithdraw}) })()
	select {
	case answer := <-r.answers:
		grant := answer.Grant
		if answer.Pause > 0 {
			question.Pause(answer.Pause)
		}
		// A grant ends with the command.
		if !grant.Empty() && r.forbidBackground() {
			return grant
		}
	case <-r.reportDue:
	}
	return cordon.Grant{}
}

// follow tells the caller of the command's end, and then sees out what it has left.
func (r *run) follow() {
	early, othersLeft := r.awaitCommand()
	background := othersLeft && r.enterBackground(early)
	if othersLeft && !background {
		r.signalAll(unix.SIGKILL)
		_, ended := r.boundary.Events()
		<-ended
	}
	_ = r.caller.Send(message{Op: opEnded}) // serveCaller sees a failure
	if !r.asks {
		r.markReportDue() // no answer can be on its way
	}
	<-r.reportDue
	if background {
		r.runInBackground(early)
	}
	result, exit, err := r.boundary.Report(r.flushing)
	r.relay.close()
	if othersLeft {
		result.Left = cordon.LeftEnded
	}
	r.closing.Lock()
	defer r.closing.Unlock()
	r.final = backgroundOf(result, exit)
	// The caller records the result while the boundary is closed.
	if !background {
		r.boundary.ReleaseTemp()
		r.sandbox.settle(result)
		go r.caller.Send(message{Result: *result, Exit: exit}.withError(err)) //nolint:errcheck // it may have gone
	}
	_ = r.boundary.Close()
	close(r.over)
}

// awaitCommand returns how it ended if other processes are still there.
func (r *run) awaitCommand() (exit initproc.Exit, othersLeft bool) {
	stopped, ended := r.boundary.Events()
	for {
		select {
		case <-stopped:
			_ = r.caller.Send(message{Op: opStopped})
		case exit := <-r.boundary.Left():
			return exit, true
		case <-ended:
			return initproc.Exit{}, false
		}
	}
}
