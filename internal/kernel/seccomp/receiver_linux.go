package seccomp

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Receiver takes the calls of a busy listener, and keeps each caller on its own CPU.
//
// Waking another CPU costs several times as much as the rest of a call. So the receiver's thread is woken
// in place, on the CPU of the caller that it waited for, and wakes that caller in place too. But a call that came
// while it was busy is from another CPU. Waking that one in place would draw all callers onto one.
type Receiver struct {
	listener Listener
	inPlace  bool
	turns    turns
}

// NewReceiver is for a kernel on which [AwaitEnds].
func NewReceiver(listener Listener) *Receiver {
	listener.WakeInPlace(true)
	return &Receiver{listener: listener, inPlace: true}
}

// Await waits for the next call. It fails if a caller was interrupted, or all are gone.
func (r *Receiver) Await(call *Call) error {
	queued := r.turns.areShared() && r.listener.hasCall()
	if !queued {
		r.wakeInPlace(true)
	}
	if err := r.listener.await(call); err != nil {
		r.wakeInPlace(true)
		return err
	}
	isOtherThread := r.turns.note(call.Thread)
	r.wakeInPlace(!queued || !isOtherThread)
	return nil
}

func (r *Receiver) wakeInPlace(on bool) {
	if r.inPlace != on {
		r.inPlace = on
		r.listener.WakeInPlace(on)
	}
}

// turns tells one busy thread from several, so that one does not pay for a poll at each call.
type turns struct {
	last int32
	// shared counts down the calls since the last change of thread.
	shared int
}

func (t *turns) areShared() bool { return t.shared > 0 }

func (t *turns) note(thread int32) (isOther bool) {
	const memory = 32
	isOther = thread != t.last
	t.last, t.shared = thread, max(t.shared-1, 0)
	if isOther {
		t.shared = memory
	}
	return isOther
}

func (l Listener) hasCall() bool {
	polled := unix.PollFd{Fd: int32(l), Events: unix.POLLIN}
	var now unix.Timespec
	_, _, _ = unix.RawSyscall6(unix.SYS_PPOLL, uintptr(unsafe.Pointer(&polled)), 1, uintptr(unsafe.Pointer(&now)), 0, 0, 0)
	return polled.Revents&unix.POLLIN != 0
}
