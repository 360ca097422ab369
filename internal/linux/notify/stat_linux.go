package notify

import (
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// IsStat reports whether the call is stat, in any of its forms.
func (r *Request) IsStat() bool { return r.Action == Probe && r.shape.value != 0 }

// ReturnStat fills in a stat call's buffer with the status of fd. waiting reports whether the call still waits.
func (r *Request) ReturnStat(fd int, waiting func() bool) error {
	status, err := r.statusOf(fd)
	if err != nil {
		return err
	}
	memory, err := os.OpenFile(r.Caller().Proc("mem"), os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer memory.Close()
	// Only now is it certain that this is the caller's memory, and not that of a process with its ID.
	if !waiting() {
		return unix.ESRCH
	}
	if _, err := memory.WriteAt(status, int64(r.Value())); err != nil {
		return unix.EFAULT
	}
	return nil
}

func (r *Request) statusOf(fd int) ([]byte, error) {
	if r.Number == unix.SYS_STATX {
		var stat unix.Statx_t
		err := unix.Statx(fd, "", unix.AT_EMPTY_PATH, unix.STATX_BASIC_STATS, &stat)
		return bytesOf(&stat), err
	}
	var stat unix.Stat_t
	err := unix.Fstat(fd, &stat)
	return bytesOf(&stat), err
}

func bytesOf[T any](value *T) []byte {
	return unsafe.Slice((*byte)(unsafe.Pointer(value)), unsafe.Sizeof(*value))
}
