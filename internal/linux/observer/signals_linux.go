package observer

import (
	"encoding/binary"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// signalRules send the observer the calls that tell it when to attach the tracer, and when to detach it.
func signalRules() []seccomp.Rule {
	if seccomp.RestartsWaitingCalls() {
		return nil
	}
	// A fault never comes in the middle of a call.
	faults := []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP, unix.SIGSYS}
	var rules []seccomp.Rule
	for _, half := range seccomp.Null(1) {
		setsAction := []seccomp.Test{half.Not()}
		for _, fault := range faults {
			setsAction = append(setsAction, seccomp.Is(0, int32(fault)).Not())
		}
		rules = append(rules, seccomp.Rule{Call: unix.SYS_RT_SIGACTION, When: setsAction, Then: seccomp.Notify})
	}
	for _, request := range []int32{unix.PTRACE_TRACEME, unix.PTRACE_ATTACH, unix.PTRACE_SEIZE} {
		attaches := []seccomp.Test{seccomp.Is(0, request)}
		rules = append(rules, seccomp.Rule{Call: unix.SYS_PTRACE, When: attaches, Then: seccomp.Notify})
	}
	return rules
}

// sigaction attaches the tracer before a process gets a handler that fails interrupted calls.
func (o *Observer) sigaction(r *request) answer {
	tid := int(r.Thread)
	if !o.tracer.Traces(tid) && r.setsInterruptingHandler() && o.Listener.Waiting(r.ID) {
		o.tracer.Attach(tid)
	}
	return proceed
}

func (r *request) setsInterruptingHandler() bool {
	const sigIgn, saRestart = 1, 0x10000000
	action := r.buffer[:16] // the kernel's struct sigaction starts with the handler and the flags
	if !r.copyIn(r.Args[1], action) {
		return false
	}
	handler, flags := binary.NativeEndian.Uint64(action), binary.NativeEndian.Uint64(action[8:])
	return handler > sigIgn && flags&saRestart == 0
}

// ptrace detaches the tracer from the thread that a debugger wants.
func (o *Observer) ptrace(r *request) answer {
	caller := int(r.Thread)
	if r.Args[0] == unix.PTRACE_TRACEME {
		if _, stopping := o.tracer.Release(caller); stopping {
			return restart // it can only be detached on its way out of the call
		}
		return proceed
	}
	target := o.tracer.Find(caller, int(int32(r.Args[1])))
	if target == 0 {
		return proceed
	}
	detached, _ := o.tracer.Release(target)
	id := r.ID
	// The target may need an answer of its own before it can stop.
	o.working.Go(func() {
		const timeout = 5 * time.Second
		select {
		case <-detached:
		case <-time.After(timeout):
		}
		o.Listener.Continue(id)
	})
	return answered
}

// failDying ends the held calls of threads that a signal is waiting to kill.
func (o *Observer) failDying() {
	for _, call := range o.holding.calls {
		if o.tracer.Dying(int(call.Thread)) {
			o.Listener.Return(call.ID, unix.EINTR)
		}
	}
}
