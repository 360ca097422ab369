package tracer

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// OnWrite names the functions for a process that is watched for [Writing]. The caller stays stopped for each.
//
// written gets a write or a close that has ended, and exit_group before it begins. If it returns an error number,
// the call fails with it, or the process exits with 1 in place of zero. closing gets a close before it begins.
func (r *Run) OnWrite(written func(seccomp.Call) unix.Errno, closing func(seccomp.Call)) {
	r.written, r.closing = written, closing
}

// Written returns the descriptor whose file a call changes.
func Written(call seccomp.Call) (fd int, ok bool) {
	switch call.Number {
	case unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_PWRITE64, unix.SYS_PWRITEV, unix.SYS_PWRITEV2,
		unix.SYS_SENDFILE, unix.SYS_FTRUNCATE, unix.SYS_FALLOCATE:
		return int(int32(call.Args[0])), true
	case unix.SYS_COPY_FILE_RANGE, unix.SYS_SPLICE:
		return int(int32(call.Args[2])), true
	}
	return 0, false
}

// reportWrite is for a call that has succeeded. It lets go of mu, as the broker takes its own lock first.
func (r *Run) reportWrite(call seccomp.Call) {
	_, writes := Written(call)
	if !writes && call.Number != unix.SYS_CLOSE {
		return
	}
	mu.Unlock()
	defer mu.Lock()
	if errno := r.written(call); errno != 0 {
		failCall(int(call.Thread), errno)
	}
}

// reportEntry is reportWrite for a call that has yet to begin.
func (r *Run) reportEntry(call seccomp.Call) {
	if call.Number != unix.SYS_CLOSE && call.Number != unix.SYS_EXIT_GROUP {
		return
	}
	mu.Unlock()
	defer mu.Lock()
	if call.Number == unix.SYS_CLOSE {
		r.closing(call)
		return
	}
	denied := r.written(call) != 0
	if denied && uint8(call.Args[0]) == 0 {
		setFirstArgument(int(call.Thread), 1)
	}
}

// Stopped reports whether a thread is still in the stop in which its call was reported, and was not killed there.
func Stopped(tid int) bool { return readStatus(tid).state == "t" }
