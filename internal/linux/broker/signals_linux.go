package broker

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/tracer"
)

// signals attaches and detaches the tracer. The boundary does not depend on it.
type signals struct {
	tracer *tracer.Run
	tasks  *tasks
}

// sigaction attaches the tracer before a process gets a handler that fails interrupted calls.
func (s *signals) sigaction(r *request) answer {
	tid := int(r.Thread)
	if !s.tracer.Traces(tid) && r.SetsInterruptingHandler() && r.waiting() {
		s.tracer.Attach(tid)
	}
	return proceed
}

// ptrace detaches the tracer from the thread that a debugger wants.
func (s *signals) ptrace(r *request) answer {
	caller := int(r.Thread)
	if r.Args[0] == unix.PTRACE_TRACEME {
		_, stopping := s.tracer.Release(caller)
		if stopping {
			return restart // it can only be detached on its way out of the call
		}
		return proceed
	}
	target := s.tracer.Find(caller, int(int32(r.Args[1])))
	if target == 0 {
		return proceed
	}
	detached, _ := s.tracer.Release(target)
	listener, id := r.listener, r.ID
	// The target may need an answer of its own before it can stop.
	s.tasks.start(func() {
		const timeout = 5 * time.Second
		select {
		case <-detached:
		case <-time.After(timeout):
		}
		listener.Continue(id)
	})
	return answered
}
