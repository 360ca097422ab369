package tracer

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// The kernel's own error numbers, which it turns into a restart or EINTR after the stop.
const (
	errRestartSys       = 512
	errRestartNoHandler = 514
)

// interruptedCall returns the call that a stopped thread restarts if it is given no signal.
func interruptedCall(tid int) (call seccomp.Call, ok bool) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) != nil || !returns(&regs, errRestartSys) {
		return call, false
	}
	call.Number = uint32(regs.Orig_rax)
	call.Args = [6]uint64{regs.Rdi, regs.Rsi, regs.Rdx, regs.R10, regs.R8, regs.R9}
	return call, true
}

func returns(regs *unix.PtraceRegs, errno unix.Errno) bool {
	return int64(regs.Orig_rax) >= 0 && int64(regs.Rax) == -int64(errno)
}

// failedWait returns the way to restart a wait that has just failed with EINTR, or nil.
func failedWait(tid int) (restart func()) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) != nil || !returns(&regs, unix.EINTR) || !restartable(&regs) {
		return nil
	}
	return func() {
		result := int64(-errRestartNoHandler)
		regs.Rax = uint64(result)
		_ = unix.PtraceSetRegs(tid, &regs)
	}
}

// restartable leaves out an event loop's wait with a timeout. That would start over and delay
// the loop's timers, whereas a loop expects EINTR, which it also gets after SIGCONT.
func restartable(regs *unix.PtraceRegs) bool {
	switch regs.Orig_rax {
	case unix.SYS_EPOLL_WAIT, unix.SYS_EPOLL_PWAIT:
		return int32(regs.R10) < 0
	case unix.SYS_EPOLL_PWAIT2, unix.SYS_SEMTIMEDOP:
		return regs.R10 == 0
	case unix.SYS_RT_SIGTIMEDWAIT:
		return regs.Rdx == 0
	case unix.SYS_SEMOP:
		return true
	// On a socket with SO_RCVTIMEO or SO_SNDTIMEO.
	case unix.SYS_ACCEPT, unix.SYS_ACCEPT4, unix.SYS_READ, unix.SYS_READV, unix.SYS_RECVFROM, unix.SYS_RECVMSG,
		unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO, unix.SYS_SENDMSG:
		return true
	}
	return false
}

// failCall sets the result of the call that a stopped thread is leaving.
func failCall(tid int, errno unix.Errno) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) == nil {
		regs.Rax = -uint64(errno)
		_ = unix.PtraceSetRegs(tid, &regs) // fails only if it has died
	}
}

// setFirstArgument changes the call that a stopped thread is entering.
func setFirstArgument(tid int, value uint64) {
	var regs unix.PtraceRegs
	if unix.PtraceGetRegs(tid, &regs) == nil {
		regs.Rdi = value
		_ = unix.PtraceSetRegs(tid, &regs) // fails only if it has died
	}
}
