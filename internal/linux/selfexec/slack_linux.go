package selfexec

import (
	"sync/atomic"
	"syscall"
)

// Go's monitor thread sleeps for 20 µs at a time while a program is busy, and waking so often takes a
// twentieth of a start. Timer slack makes it sleep longer, here and in the init process, which inherits it.
const relaxedSlackNS = 200_000

// callersSlack is the timer slack that this process started with, or zero if it still has that.
var callersSlack atomic.Int64

// RelaxTimers is for a program that makes one run and exits. The command gets the timer slack from before.
func RelaxTimers() {
	slack, _, errno := syscall.RawSyscall(syscall.SYS_PRCTL, syscall.PR_GET_TIMERSLACK, 0, 0)
	if errno == 0 && slack > 0 && slack < relaxedSlackNS {
		callersSlack.Store(int64(slack))
		setSlack(relaxedSlackNS)
	}
}

// CallersSlack returns the timer slack from before [RelaxTimers] in nanoseconds, or zero if that is unchanged.
func CallersSlack() int64 { return callersSlack.Load() }

// RestoreTimers must come before such a program starts a command in any other way.
func RestoreTimers() {
	if slack := callersSlack.Load(); slack != 0 {
		setSlack(slack)
	}
}

// setSlack does nothing in a program that links C code.
func setSlack(nanoseconds int64) {
	_, _, _ = syscall.AllThreadsSyscall(syscall.SYS_PRCTL, syscall.PR_SET_TIMERSLACK, uintptr(nanoseconds), 0)
}
