package sandboxinit

import (
	"os"
	"os/signal"
	"unsafe"

	"golang.org/x/sys/unix"
)

// dropHandlers is for the first process of a PID namespace, which gets only the signals that it handles. Go handles all.
func dropHandlers() {
	var defaultAction [4]uintptr
	for n := unix.Signal(1); n <= 64; n++ {
		// These are the runtime's own.
		if n == unix.SIGURG || n >= 32 && n <= 34 {
			continue
		}
		// Go then knows that its handler is gone. Or the command's process
		// would reset it before its exec, and wait for the observer each time.
		signal.Ignore(n)
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(n), uintptr(unsafe.Pointer(&defaultAction)), 0, 8, 0, 0)
	}
}

// catchSignals keeps signals from ending or stopping this process. Ignoring them would pass on to the command.
// Go discards the others by itself, and each one named here costs a round trip to another thread.
func catchSignals() {
	signal.Notify(make(chan os.Signal, 1),
		unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGABRT, unix.SIGPIPE, unix.SIGTERM,
		unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT,
		unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS)
}
