package tracer

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// wakeSignal is a real-time signal that nothing else sends. Go's handler does nothing with it.
const wakeSignal = 63

// wake ends a tracer's wait4, and reports whether it could. Only a signal without SA_RESTART does that.
// A second thread to wait in the tracer's place would double the time that each stop takes.
func wake(tracer int) bool {
	const sigIgn, saRestart = 1, 0x10000000
	var action struct{ handler, flags, restorer, mask uint64 }
	at := unsafe.Pointer(&action)
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, wakeSignal, 0, uintptr(at), 8, 0, 0)
	if action.handler <= sigIgn {
		return false // Go is a library in another language's program
	}
	action.flags &^= saRestart
	_, _, errno := unix.RawSyscall6(unix.SYS_RT_SIGACTION, wakeSignal, uintptr(at), 0, 8, 0, 0)
	return errno == 0 && unix.Tgkill(unix.Getpid(), tracer, wakeSignal) == nil
}
