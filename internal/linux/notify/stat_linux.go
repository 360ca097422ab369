package notify

import (
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// IsStat reports whether the call is stat, in any of its forms.
func (r *Request) IsStat() bool { return r.shape.isStat() }

func (s shape) isStat() bool { return s.action == Probe && s.value != 0 }

// WithoutStat removes from a [Filter] the rules for stat, which are most of what a tree walk would send.
func WithoutStat(rules []seccomp.Rule) []seccomp.Rule {
	return slices.DeleteFunc(rules, func(rule seccomp.Rule) bool { return shapes[rule.Call].isStat() })
}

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
