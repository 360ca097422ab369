package tracer

import (
	"errors"
	"runtime"
	"sync"

	"golang.org/x/sys/unix"
)

// One tracer serves all runs of this process, because wait4 cannot tell their threads apart.
var (
	// mu guards threads, each thread and each Run.
	mu      sync.Mutex
	threads = map[int]*thread{}
	// tracerID is the one thread from which the kernel takes ptrace requests.
	tracerID int

	jobs = make(chan func())
	// mayHaveTracees wakes the waiter, for which wait4 does not block while there are none.
	mayHaveTracees = make(chan struct{}, 1)
	start          sync.Once
)

// A thread is a tracee.
type thread struct {
	run         *Run
	id, process int
	signals
	// leaving is not empty if the thread is to be detached at its next stop.
	leaving []chan struct{}
}

// onTracer does a job on the tracer's thread, with mu held, and waits for it.
func onTracer(job func()) {
	start.Do(func() {
		go serve()
		go wait()
	})
	done := make(chan struct{})
	jobs <- func() {
		job()
		close(done)
	}
	<-done
	select {
	case mayHaveTracees <- struct{}{}:
	default:
	}
}

func serve() {
	runtime.LockOSThread()
	tracerID = unix.Gettid()
	for job := range jobs {
		mu.Lock()
		job()
		mu.Unlock()
	}
}

func wait() {
	for {
		var status unix.WaitStatus
		// WCLONE leaves ordinary children to the code that started them. Tracees always count.
		tid, err := unix.Wait4(-1, &status, unix.WCLONE, nil)
		switch {
		case err == nil:
			jobs <- func() { handle(tid, status) }
		case !errors.Is(err, unix.EINTR):
			<-mayHaveTracees
		}
	}
}

// handle resumes a thread from a stop. A request fails only if the thread was
// killed meanwhile, and then its exit is reported next.
func handle(tid int, status unix.WaitStatus) {
	if !status.Stopped() {
		forget(tid)
		return
	}
	t := adopt(tid)
	if t == nil {
		_ = ptrace(unix.PTRACE_DETACH, tid, 0)
		return
	}
	request, signal := unix.PTRACE_CONT, unix.Signal(0)
	switch int(status >> 16) {
	case 0:
		signal = t.deliver(status.StopSignal())
	case unix.PTRACE_EVENT_FORK, unix.PTRACE_EVENT_VFORK, unix.PTRACE_EVENT_CLONE:
		adopt(eventMessage(tid))
	case unix.PTRACE_EVENT_EXEC:
		// The new program has no handlers. The thread that called execve had another ID, unless it led the process.
		forget(eventMessage(tid))
		request = unix.PTRACE_DETACH
	case unix.PTRACE_EVENT_STOP:
		if stopsByDefault.has(status.StopSignal()) {
			request = unix.PTRACE_LISTEN // it stays stopped until SIGCONT, as it would untraced
		}
	}
	if len(t.leaving) > 0 {
		request = unix.PTRACE_DETACH
		t.resend()
	}
	_ = ptrace(request, tid, uintptr(signal))
	if request == unix.PTRACE_DETACH {
		forget(tid)
	}
}

// adopt returns a known thread, or one that the kernel has attached as the child of a known one.
// The child's first stop and its parent's event come in either order.
func adopt(tid int) *thread {
	if t := threads[tid]; t != nil {
		return t
	}
	s := readStatus(tid)
	if s.tracer != tracerID {
		return nil
	}
	creator := threads[s.process]
	if creator == nil {
		creator = threads[s.parent]
	}
	if creator == nil {
		return nil
	}
	threads[tid] = &thread{run: creator.run, id: tid, process: s.process}
	return threads[tid]
}

func forget(tid int) {
	t := threads[tid]
	if t == nil {
		return
	}
	t.setPhase(idle)
	for _, detached := range t.leaving {
		close(detached)
	}
	delete(threads, tid)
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
