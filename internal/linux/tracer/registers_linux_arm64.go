package tracer

import (
	"encoding/binary"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// interruptedCall returns the call that a stopped thread makes next if it is given no signal.
// The kernel has already rewound an interrupted call, so it looks like one that is about to be made.
// Holding a signal back for either is harmless.
func interruptedCall(tid int) (call seccomp.Call, ok bool) {
	const svc = 0xd4000001
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) != nil {
		return call, false
	}
	var instruction [4]byte
	_, err := unix.PtracePeekText(tid, uintptr(regs.Pc), instruction[:])
	if err != nil || binary.LittleEndian.Uint32(instruction[:]) != svc {
		return call, false
	}
	call.Number = uint32(regs.Regs[8])
	call.Args = [6]uint64(regs.Regs[:6])
	return call, true
}

// failedWait finds none to restart, as a call's result overwrites its first argument.
func failedWait(int) (restart func()) { return nil }

// failCall sets the result of the call that a stopped thread is leaving.
func failCall(tid int, errno unix.Errno) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) == nil {
		regs.Regs[0] = -uint64(errno)
		_ = unix.PtraceSetRegs(tid, &regs) // fails only if it has died
	}
}

// setFirstArgument changes the call that a stopped thread is entering.
func setFirstArgument(tid int, value uint64) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) == nil {
		regs.Regs[0] = value
		_ = unix.PtraceSetRegs(tid, &regs) // fails only if it has died
	}
}
