package initproc

import (
	"os"
	"os/signal"
	"reflect"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A sigaction is the kernel's. Its zero value is the default action.
type sigaction struct {
	handler uintptr
	_       [3]uintptr
}

func rtSigaction(n unix.Signal, action, old *sigaction) {
	const maskSize = 8
	// It fails only for SIGKILL and SIGSTOP.
	_, _, _ = unix.RawSyscall6(
		unix.SYS_RT_SIGACTION, uintptr(n), uintptr(unsafe.Pointer(action)), uintptr(unsafe.Pointer(old)), maskSize, 0, 0)
}

// takeFromGo sets the action of a signal. Go must know that its handler is gone, or the
// command's process would reset it before its exec, and wait for the observer each time.
func takeFromGo(n unix.Signal, action sigaction) {
	signal.Ignore(n)
	rtSigaction(n, &action, nil)
}

const lastSignal = 64

func runtimeNeeds(n unix.Signal) bool { return n == unix.SIGURG || n >= 32 && n <= 34 }

// dropHandlers is for the first process of a PID namespace, which gets only the signals that it handles.
func dropHandlers() {
	for n := unix.Signal(1); n <= lastSignal; n++ {
		if !runtimeNeeds(n) {
			takeFromGo(n, sigaction{})
		}
	}
}

// catchSignals keeps signals from ending or stopping this process. Ignoring them would pass on to the command.
// Only faults go through [signal.Notify], which takes a round trip to another thread for each signal.
func catchSignals() {
	faults := []os.Signal{unix.SIGILL, unix.SIGTRAP, unix.SIGBUS, unix.SIGFPE, unix.SIGSEGV, unix.SIGSTKFLT, unix.SIGSYS}
	signal.Notify(make(chan os.Signal, 1), faults...)
	// With the flags, the mask and the way back of Go's own handler.
	var discard sigaction
	rtSigaction(unix.SIGURG, nil, &discard)
	discard.handler = reflect.ValueOf(doNothing).Pointer()
	for n := unix.Signal(1); n <= lastSignal; n++ {
		if !runtimeNeeds(n) && !slices.Contains(faults, os.Signal(n)) {
			takeFromGo(n, discard)
		}
	}
}

// doNothing is called by the kernel, outside any goroutine, so it must compile to a lone return instruction.
//
//go:nosplit
//go:norace
func doNothing() {}
