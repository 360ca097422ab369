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
	return r.returnStatus(status, waiting)
}

// ReturnGivenStat is ReturnStat for a file that is not there to be examined.
func (r *Request) ReturnGivenStat(stat *unix.Stat_t, waiting func() bool) error {
	if r.Number != unix.SYS_STATX {
		return r.returnStatus(bytesOf(stat), waiting)
	}
	return r.returnStatus(bytesOf(&unix.Statx_t{
		Mask:      unix.STATX_BASIC_STATS,
		Nlink:     uint32(stat.Nlink),
		Uid:       stat.Uid,
		Gid:       stat.Gid,
		Mode:      uint16(stat.Mode),
		Ino:       stat.Ino,
		Size:      uint64(stat.Size),
		Ctime:     unix.StatxTimestamp{Sec: stat.Ctim.Sec, Nsec: uint32(stat.Ctim.Nsec)},
		Mtime:     unix.StatxTimestamp{Sec: stat.Mtim.Sec, Nsec: uint32(stat.Mtim.Nsec)},
		Dev_major: unix.Major(stat.Dev),
		Dev_minor: unix.Minor(stat.Dev),
	}), waiting)
}

// StatBuffer returns the address that a stat or an fstat fills in, and zero for any other call.
func (r *Request) StatBuffer() uint64 {
	switch {
	case r.Number == unix.SYS_FSTAT:
		return r.Args[1]
	case r.IsStat():
		return r.Value()
	}
	return 0
}

// ReplaceIdentity gives the status that a stopped thread's call has filled in another file's
// device and inode numbers, if it has those of old.
func (t Thread) ReplaceIdentity(call uint32, buffer uint64, old, other *unix.Stat_t) {
	memory, err := os.OpenFile(t.Proc("mem"), os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer memory.Close()
	if call == unix.SYS_STATX {
		amend(memory, buffer, func(stat *unix.Statx_t) bool {
			matches := unix.Mkdev(stat.Dev_major, stat.Dev_minor) == old.Dev && stat.Ino == old.Ino
			stat.Dev_major, stat.Dev_minor, stat.Ino = unix.Major(other.Dev), unix.Minor(other.Dev), other.Ino
			return matches
		})
		return
	}
	amend(memory, buffer, func(stat *unix.Stat_t) bool {
		matches := stat.Dev == old.Dev && stat.Ino == old.Ino
		stat.Dev, stat.Ino = other.Dev, other.Ino
		return matches
	})
}

// amend reads a value from a process's memory, and writes it back if change says so.
func amend[T any](memory *os.File, address uint64, change func(*T) bool) {
	var value T
	_, err := memory.ReadAt(bytesOf(&value), int64(address))
	if err == nil && change(&value) {
		_, _ = memory.WriteAt(bytesOf(&value), int64(address)) // or it keeps the kernel's answer
	}
}

func (r *Request) returnStatus(status []byte, waiting func() bool) error {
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
