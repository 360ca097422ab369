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
		return s.tasks.answerLater(r, func() answer {
			_, stopping := s.tracer.Release(caller)
			if stopping {
				return restart // it can only be detached on its way out of the call
			}
			return proceed
		})
	}
	target := s.tracer.Find(caller, int(int32(r.Args[1])))
	if target == 0 {
		return proceed
	}
	return s.tasks.answerLater(r, func() answer {
		const timeout = 5 * time.Second
		detached, _ := s.tracer.Release(target)
		select {
		case <-detached:
		case <-time.After(timeout):
		}
		return proceed
	})
}

// watch has the tracer look at a process's syscalls, after this one.
func (s *signals) watch(r *request, reason tracer.Reason) answer {
	return s.watchThen(r, reason, proceed)
}

// watchThen is watch for a call that the broker has answered for the kernel.
func (s *signals) watchThen(r *request, reason tracer.Reason, outcome answer) answer {
	caller := int(r.Thread)
	return s.tasks.answerLater(r, func() answer {
		s.tracer.Watch(caller, reason)
		return outcome
	})
}
