package observer

import (
	"encoding/binary"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// changeAttributes does to a file what the call asks. file is a link of /proc to it.
func (r *request) changeAttributes(file string) error {
	switch value := r.arg(r.value); r.action {
	case actTruncate:
		return unix.Truncate(file, int64(r.arg(2)))
	case actChmod:
		return unix.Chmod(file, uint32(value)&0o7777)
	case actChown:
		return unix.Chown(file, int(int32(value)), int(int32(r.arg(r.value+1))))
	case actTimes:
		times, ok := r.times()
		if !ok {
			return unix.EFAULT
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, file, times, 0)
	case actSetXattr, actRemoveXattr:
		return r.changeXattr(file)
	default:
		return unix.EOPNOTSUPP
	}
}

func (r *request) changeXattr(file string) error {
	const maxValue = 64 << 10
	name, ok := r.text(r.arg(r.value))
	size := r.arg(r.value + 2)
	switch {
	case !ok:
		return unix.EFAULT
	// The others take capabilities, which this process may have and the command has not.
	case !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_"):
		return unix.EOPNOTSUPP
	case r.action == actRemoveXattr:
		return unix.Removexattr(file, name)
	case size > maxValue:
		return unix.E2BIG
	}
	data := r.memory(r.arg(r.value+1), int(size))
	if data == nil && size > 0 {
		return unix.EFAULT
	}
	return unix.Setxattr(file, name, data, int(int32(r.arg(r.value+3))))
}

// changeUnnamed is for a descriptor whose file has no path: one that was removed, or a pipe.
func (o *Observer) changeUnnamed(r *request) answer {
	fd := r.descriptor(r.dir)
	if name, _ := r.text(r.arg(r.path)); r.arg(r.path) != 0 && (name != "" || !r.has(unix.AT_EMPTY_PATH)) {
		number, own := strings.CutPrefix(name, "/proc/self/fd/")
		if fd, _ = strconv.Atoi(number); !own {
			return answer(o.whyUnplaced(r, name))
		}
	}
	own, err := unix.Open(r.proc("fd/"+strconv.Itoa(fd)), unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return answer(unix.EBADF)
	}
	defer unix.Close(own)
	var stat unix.Stat_t
	file := "/proc/self/fd/" + strconv.Itoa(own)
	if unix.Fstat(own, &stat) != nil || stat.Nlink != 0 && (stat.Mode&unix.S_IFMT != unix.S_IFIFO && stat.Mode&unix.S_IFMT != unix.S_IFSOCK || r.follow(unix.AT_FDCWD, file) != "" || r.lost != nil) {
		return answer(unix.EPERM)
	}
	return o.onBehalf(r, func() answer { return answerFor(r.changeAttributes(file)) })
}

// whyUnplaced returns the error that the kernel would give for a path that leads nowhere.
func (o *Observer) whyUnplaced(r *request, name string) unix.Errno {
	if !strings.HasPrefix(name, "/") {
		name = r.pathOf(r.descriptor(r.dir)) + "/" + name
	}
	if err := unix.Stat(name, new(unix.Stat_t)); err != nil {
		return unix.Errno(answerFor(err))
	}
	return unix.ENOENT
}

// times returns the times that a call sets, which are nil for the present.
func (r *request) times() ([]unix.Timespec, bool) {
	if r.arg(r.value) == 0 {
		return nil, true
	}
	times := make([]unix.Timespec, 2)
	if r.inSeconds {
		_, err := binary.Decode(r.memory(r.arg(r.value), 16), binary.NativeEndian, times[:1])
		return []unix.Timespec{{Sec: times[0].Sec}, {Sec: times[0].Nsec}}, err == nil
	}
	_, err := binary.Decode(r.memory(r.arg(r.value), 32), binary.NativeEndian, times)
	if r.Number != unix.SYS_UTIMENSAT {
		times[0].Nsec, times[1].Nsec = 1000*times[0].Nsec, 1000*times[1].Nsec
	}
	return times, err == nil
}
