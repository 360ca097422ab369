package local

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/supervise"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// A stay is one run in a keeper, from its start until the last of its processes is gone.
type stay struct {
	id     string
	cell   *cell
	caller *line

	answers chan cordon.Grant
	// flushing ends when the caller is in a hurry, and wanted is closed when it asks for the outcome or has gone.
	flushing context.Context
	hurry    context.CancelFunc
	wanted   chan struct{}
	want     func()
	// over is closed once last is set and the cell is closed.
	over chan struct{}
	last cordon.Background
	log  log

	mu sync.Mutex
	// contained is set once its processes may not outlive the command, and lingering once they do.
	contained, lingering bool
	// closing keeps the cell open while it is looked into.
	closing sync.Mutex
}

// newStay returns nil if the cell cannot be watched.
func newStay(c *cell, caller *line, asks bool) *stay {
	s := &stay{
		id: c.cmd.ID, cell: c, caller: caller, contained: !c.cmd.Linger,
		answers: make(chan cordon.Grant, 1), wanted: make(chan struct{}), over: make(chan struct{}),
	}
	s.flushing, s.hurry = context.WithCancel(context.Background())
	s.want = sync.OnceFunc(func() { close(s.wanted) })
	var ask asker
	if asks {
		ask = s.ask
	}
	if c.watch(ask) != nil {
		return nil
	}
	return s
}

// serve does as the caller says. If that hangs up with no handing over, the processes end.
func (s *stay) serve() {
	defer s.want()
	defer close(s.answers)
	for {
		n, files, err := s.caller.Receive()
		switch {
		case err != nil:
			s.hurry()
			s.end(unix.SIGKILL)
			return
		case n.Op == opSignal && (n.All || supervise.AsksToEnd(n.Signal)):
			s.contain()
			fallthrough
		case n.Op == opSignal:
			s.cell.signal(n.Signal, n.All)
		case n.Op == opAnswer && len(s.answers) == 0:
			s.answers <- n.Grant
		case n.Op == opHurry:
			s.hurry()
		case n.Op == opReport:
			s.want()
		case n.Op == opHandOver:
			s.log.follow(files)
			_ = s.caller.Send(note{})
			return
		}
		ipc.Close(files)
	}
}

// contain reports whether it was in time.
func (s *stay) contain() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.contained = true
	return !s.lingering
}

func (s *stay) lingered() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lingering
}

func (s *stay) end(signal unix.Signal) {
	s.contain()
	s.cell.signal(signal, true)
}

// evict ends it without waiting for its caller, which may be suspended.
func (s *stay) evict(signal unix.Signal) {
	s.want()
	if s.end(signal); signal == unix.SIGKILL {
		s.hurry()
	}
}

// ask gets nothing for a process that has outlived its command.
func (s *stay) ask(wanted context.Context, question cordon.Question) cordon.Grant {
	select {
	case <-s.wanted:
		return cordon.Grant{}
	default:
	}
	_ = s.caller.Send(note{Op: opAsk, Question: question}) // serve sees a failure
	defer context.AfterFunc(wanted, func() { _ = s.caller.Send(note{Op: opWithdraw}) })()
	select {
	case grant := <-s.answers:
		if !grant.Empty() && s.contain() {
			return grant
		}
	case <-s.wanted:
	}
	return cordon.Grant{}
}

// follow tells the caller of the command's end, and then sees out what it has left.
func (s *stay) follow() {
	left := s.awaitCommand()
	s.mu.Lock()
	s.lingering = left != nil && !s.contained && !left.OverMemory && !left.OverProcs
	s.mu.Unlock()
	if left != nil && !s.lingered() {
		s.end(unix.SIGKILL)
		<-s.cell.sandbox.Done
	}
	_ = s.caller.Send(note{Op: opEnded}) // serve sees a failure
	if <-s.wanted; s.lingered() {
		s.linger(*left)
	}
	result, exit, err := s.cell.report(s.flushing)
	if left != nil {
		result.Left = cordon.LeftEnded
	}
	s.closing.Lock()
	s.last, _ = backgroundOf(result, exit), s.cell.close()
	close(s.over)
	s.closing.Unlock()
	if !s.lingered() {
		_ = s.caller.Send(note{Result: *result, Exit: exit}.failing(err))
	}
}

// awaitCommand returns how it ended if other processes are still there.
func (s *stay) awaitCommand() *initproc.Exit {
	for sandbox := s.cell.sandbox; ; {
		select {
		case <-sandbox.Stopped:
			_ = s.caller.Send(note{Op: opStopped})
		case exit := <-sandbox.Left:
			return &exit
		case <-sandbox.Done:
			return nil
		}
	}
}

// linger reports on the command, and returns when its other processes are gone too.
func (s *stay) linger(exit initproc.Exit) {
	c := s.cell
	c.watcher.Sweep(func() { c.surveyIfUnobserved(false) })
	result := c.interim(true)
	result.Left = cordon.LeftRunning
	_ = s.caller.Send(note{Result: *result, Exit: exit}) // serve sees a failure
	// The run looks over to a person, so what they plant cannot wait for their end.
	for ticks := time.Tick(time.Second); ; {
		select {
		case <-ticks:
			c.watcher.Sweep(func() {})
		case <-c.sandbox.Done:
			return
		}
	}
}
