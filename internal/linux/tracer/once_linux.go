package tracer

import (
	"errors"
	"runtime"

	"golang.org/x/sys/unix"
)

// AfterCall has a waiting thread stop once its syscall has ended, and calls amend before it goes on.
// It passes over a thread that has another tracer or has ended. amend must not call the Run.
func (r *Run) AfterCall(tid int, amend func()) {
	mu.Lock()
	t := threads[tid]
	if t == nil {
		mu.Unlock()
		interrupted := make(chan struct{})
		go stopOnce(tid, amend, interrupted)
		<-interrupted
		return
	}
	defer mu.Unlock()
	t.amend = amend
	if !t.stepping {
		t.wantsStop = true
		t.awaitInterrupt()
	}
}

// stopOnce traces a thread only until its next stop.
func stopOnce(tid int, amend func(), interrupted chan<- struct{}) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if ptrace(unix.PTRACE_SEIZE, tid, 0) != nil {
		close(interrupted)
		return
	}
	_ = ptrace(unix.PTRACE_INTERRUPT, tid, 0) // if it has died, its exit comes next
	close(interrupted)
	for {
		var status unix.WaitStatus
		_, err := unix.Wait4(tid, &status, unix.WALL|unix.WNOTHREAD, nil)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if err != nil || !status.Stopped() {
			return
		}
		amend()
		var signal unix.Signal
		if status>>16 == 0 {
			signal = status.StopSignal() // it stopped for that first
		}
		// It fails for a thread that was killed meanwhile, whose parent learns of that only after this tracer.
		if ptrace(unix.PTRACE_DETACH, tid, uintptr(signal)) == nil {
			return
		}
	}
}
