package virtual

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// memoryOf returns the bytes that a process has in memory. It makes the call behind libproc's proc_pidinfo.
func memoryOf(pid int) (int64, error) {
	const callPIDInfo, flavorTaskInfo = 2, 4
	var task struct { // proc_taskinfo
		_, resident uint64
		_           [80]byte
	}
	//nolint:staticcheck // libproc needs cgo
	_, _, errno := unix.Syscall6(unix.SYS_PROC_INFO, callPIDInfo, uintptr(pid), flavorTaskInfo, 0,
		uintptr(unsafe.Pointer(&task)), unsafe.Sizeof(task))
	if errno != 0 {
		return 0, errno
	}
	return int64(task.resident), nil
}
