package tracer

import (
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

var (
	// mu guards threads, each thread and each Run.
	mu      sync.Mutex
	threads = map[int]*thread{}
)

// A thread is a tracee.
type thread struct {
	run         *Run
	id, process int
	// tracer is the one thread from which the kernel takes ptrace requests for it.
	tracer int
	signals
	// leaving is not empty if the thread is to be detached at its next stop.
	leaving []chan struct{}
	// wantsStop asks its tracer to stop it, and stopping is set once that has told it to.
	wantsStop, stopping bool
	// stepping is set while it stops at each syscall. entered is the one that it is in.
	stepping bool
	entered  *seccomp.Call
	// amend is from [Run.AfterCall], for its next stop.
	amend func()
}

// trace attaches to a process, and serves it and its children until all have ended or been detached.
func (r *Run) trace(process int, attached chan<- struct{}) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	self := unix.Gettid()
	mu.Lock()
	// A thread that is not attached yet can start another.
	for r.attachThreads(self, process) > 0 {
		continue
	}
	mu.Unlock()
	close(attached)

	for {
		var status unix.WaitStatus
		// These flags leave this thread's tracees, and no child that other code has started.
		tid, err := unix.Wait4(-1, &status, unix.WCLONE|unix.WNOTHREAD, nil)
		if err != nil && !errors.Is(err, unix.EINTR) {
			return
		}
		mu.Lock()
		if err == nil {
			r.handle(self, tid, status)
		} else {
			stopWanted(self)
		}
		mu.Unlock()
	}
}

func stopWanted(tracer int) {
	for _, t := range threads {
		if t.tracer == tracer && t.wantsStop && !t.stopping {
			t.stopping = true
			_ = ptrace(unix.PTRACE_INTERRUPT, t.id, 0) // if it has died, its exit comes next
		}
	}
}

// handle resumes a thread from a stop. A request fails only if the thread was
// killed meanwhile, and then its exit is reported next.
func (r *Run) handle(self, tid int, status unix.WaitStatus) {
	if !status.Stopped() {
		forget(tid)
		return
	}
	t := r.adopt(self, tid)
	if t == nil {
		_ = ptrace(unix.PTRACE_DETACH, tid, 0)
		return
	}
	if t.amend != nil {
		t.amend()
		t.amend = nil
	}
	request, signal := unix.PTRACE_CONT, unix.Signal(0)
	switch int(status >> 16) {
	case 0:
		if status.StopSignal() == syscallStop {
			r.report(t)
		} else {
			signal = t.deliver(status.StopSignal())
		}
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		r.adopt(self, eventMessage(tid))
	case unix.PTRACE_EVENT_EXEC:
		// The thread that called execve had another ID, unless it led the process.
		if caller := eventMessage(tid); caller != tid {
			forget(caller)
		}
		r.watched[tid] &^= Undumpable
		if r.watched[tid] == 0 {
			request = unix.PTRACE_DETACH // the new program has no handlers
		}
	case unix.PTRACE_EVENT_STOP:
		if stopsByDefault.has(status.StopSignal()) {
			request = unix.PTRACE_LISTEN // it stays stopped until SIGCONT, as it would untraced
		}
	}
	if len(t.leaving) > 0 {
		request = unix.PTRACE_DETACH
		t.resend()
	}
	t.stepping = request == unix.PTRACE_CONT && r.watched[t.process] != 0
	if t.stepping {
		request = unix.PTRACE_SYSCALL
	}
	t.wantsStop, t.stopping = false, false
	_ = ptrace(request, tid, uintptr(signal))
	if request == unix.PTRACE_DETACH {
		forget(tid)
	}
}

// report is for a stop at a syscall. It lets go of mu for the report, as the broker takes its own lock first.
func (r *Run) report(t *thread) {
	call, result, ended := t.atSyscall()
	if !ended {
		if t.entered != nil && r.watched[t.process]&Writing != 0 {
			r.reportEntry(*t.entered)
		}
		return
	}
	if r.watched[t.process]&Writing != 0 && result >= 0 {
		r.reportWrite(call)
	}
	reason := r.watched[t.process] &^ Writing
	if reason == 0 || !r.isUnseenFailure(call, result) {
		return
	}
	mu.Unlock()
	defer mu.Lock()
	r.failed(call, reason)
}

// adopt returns a known thread, or one that the kernel has attached as the child of a known one.
// The child's first stop and its parent's event come in either order.
func (r *Run) adopt(self, tid int) *thread {
	if t := threads[tid]; t != nil {
		return t
	}
	s := readStatus(tid)
	if s.tracer != self {
		return nil
	}
	threads[tid] = &thread{run: r, id: tid, process: s.process, tracer: self}
	if reason := r.watched[s.parent]; reason != 0 && s.process == tid {
		r.watched[tid] = reason
	}
	return threads[tid]
}

func forget(tid int) {
	t := threads[tid]
	if t == nil {
		return
	}
	t.setPhase(idle)
	t.run.kept -= len(t.held) + len(t.resent)
	for _, detached := range t.leaving {
		close(detached)
	}
	delete(threads, tid)
	delete(t.run.watched, tid)
}

func eventMessage(tid int) int {
	message, _ := unix.PtraceGetEventMsg(tid)
	return int(message)
}

func ptrace(request, tid int, data uintptr) error {
	_, _, errno := unix.RawSyscall6(unix.SYS_PTRACE, uintptr(request), uintptr(tid), 0, data, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
