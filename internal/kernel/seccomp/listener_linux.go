package seccomp

import (
	"fmt"
	"math"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A Listener is the descriptor on which notified calls arrive.
type Listener int

// A Call is a syscall that waits for an answer. It is struct seccomp_notif.
type Call struct {
	ID     uint64
	Thread int32 // as the listener's PID namespace numbers it
	_      uint32
	Number uint32
	Arch   uint32
	_      uint64
	Args   [6]uint64
}

// IsNative reports whether the call's number is one of this program's own ABI.
func (c *Call) IsNative() bool { return c.Arch == nativeArch && c.Number < x32Bit }

type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

// ioctl skips the Go scheduler, which would cost more than these calls do.
func (l Listener) ioctl(request uintptr, arg unsafe.Pointer) error {
	for {
		_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(l), request, uintptr(arg))
		if errno == 0 {
			return nil
		}
		if errno != unix.EINTR {
			return errno
		}
	}
}

// WakeInPlace asks the kernel to switch straight between caller and listener
// on one CPU. Kernels before 6.6 cannot, and are only slower.
func (l Listener) WakeInPlace(on bool) {
	flags := 0
	if on {
		flags = unix.SECCOMP_USER_NOTIF_FD_SYNC_WAKE_UP
	}
	_ = unix.IoctlSetInt(int(l), unix.SECCOMP_IOCTL_NOTIF_SET_FLAGS, flags)
}

// Receive takes the next call, once poll has shown that there is one. It fails
// if the caller has been interrupted since.
func (l Listener) Receive(call *Call) error {
	*call = Call{}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_RECV, unsafe.Pointer(call))
}

// await is Receive that needs no poll.
func (l Listener) await(call *Call) error {
	for {
		*call = Call{}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL,
			uintptr(l), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(call)))
		if errno == 0 {
			return nil
		} else if errno != unix.EINTR {
			return errno
		}
	}
}

// AwaitEnds reports whether [Receiver.Await] fails when the last process under the filter is gone.
// Before Linux 6.11 it waits for ever.
func AwaitEnds() bool { return isAtLeast(6, 11) }

// MayDropAnswers reports whether a signal that comes together with an answer can make the kernel forget that answer.
// The call is then made again. Linux 6.17 has mended that.
func MayDropAnswers() bool { return !isAtLeast(6, 17) }

func isAtLeast(wantMajor, wantMinor int) bool {
	var name unix.Utsname
	var major, minor int
	_ = unix.Uname(&name)
	_, _ = fmt.Sscanf(unix.ByteSliceToString(name.Release[:]), "%d.%d", &major, &minor)
	return major > wantMajor || major == wantMajor && minor >= wantMinor
}

// IgnoreSignals has the caller wait on in a sleep that only a fatal signal ends, so that it is sure to get its answer.
// It enters that sleep whenever it has been woken to take a descriptor. It is offered fd under an impossible number.
func (l Listener) IgnoreSignals(id uint64, fd int) { _, _ = l.addFile(id, fd, math.MaxInt32, true) }

// Waiting reports whether the caller still waits, and so whether what was read
// under its thread number was really its own.
func (l Listener) Waiting(id uint64) bool {
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_ID_VALID, unsafe.Pointer(&id)) == nil
}

// Continue lets the kernel decide the call. Like Return, it can only fail if
// the caller has died.
func (l Listener) Continue(id uint64) { l.TryContinue(id) }

// TryContinue is Continue that reports whether the caller was still there.
func (l Listener) TryContinue(id uint64) bool {
	answer := response{id: id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	return l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer)) == nil
}

// Return ends the call without running it. An errno of zero is success.
func (l Listener) Return(id uint64, errno unix.Errno) { l.returnValue(id, 0, errno) }

// ReturnValue ends the call with success and a result.
func (l Listener) ReturnValue(id uint64, value int) { l.returnValue(id, value, 0) }

// ReturnFile ends the call with a copy of fd as its result, and returns the caller's number for it.
func (l Listener) ReturnFile(id uint64, fd int, closeOnExec bool) int {
	return l.ReturnFileAs(id, fd, -1, closeOnExec)
}

// ReturnFileAs is ReturnFile under a number that replaces what the caller has there.
// If that is -1 or above the caller's limit, the lowest free number is taken.
func (l Listener) ReturnFileAs(id uint64, fd, number int, closeOnExec bool) int {
	added, errno := l.addFile(id, fd, number, closeOnExec)
	if errno == unix.EBADF && number >= 0 {
		added, errno = l.addFile(id, fd, -1, closeOnExec)
	}
	l.returnValue(id, added, errno)
	return added
}

// AddFile gives the caller a copy of fd, and leaves the call waiting.
func (l Listener) AddFile(id uint64, fd int, closeOnExec bool) (int, error) {
	added, errno := l.addFile(id, fd, -1, closeOnExec)
	if errno != 0 {
		return -1, errno
	}
	return added, nil
}

// HandOver is ReturnFile that closes fd before the caller goes on. A file cannot be
// executed while any process has it open for writing.
func (l Listener) HandOver(id uint64, fd int, closeOnExec bool) {
	added, errno := l.addFile(id, fd, -1, closeOnExec)
	_ = unix.Close(fd)
	l.returnValue(id, added, errno)
}

// addFile leaves the answer to a second step, because SECCOMP_ADDFD_FLAG_SEND cannot be repeated after a signal.
func (l Listener) addFile(id uint64, fd, number int, closeOnExec bool) (int, unix.Errno) {
	request := struct {
		id                              uint64
		flags, source, target, newFlags uint32
	}{id: id, source: uint32(fd)}
	if number >= 0 {
		request.flags, request.target = unix.SECCOMP_ADDFD_FLAG_SETFD, uint32(number)
	}
	if closeOnExec {
		request.newFlags = unix.O_CLOEXEC
	}
	for {
		added, _, errno := unix.Syscall(unix.SYS_IOCTL,
			uintptr(l), unix.SECCOMP_IOCTL_NOTIF_ADDFD, uintptr(unsafe.Pointer(&request)))
		if errno != unix.EINTR {
			return int(added), errno
		}
	}
}

// returnValue ends the call with errno, or with value if that is zero.
func (l Listener) returnValue(id uint64, value int, errno unix.Errno) {
	answer := response{id: id, value: int64(value), errno: -int32(errno)}
	_ = l.ioctl(unix.SECCOMP_IOCTL_NOTIF_SEND, unsafe.Pointer(&answer))
}
