package broker

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/notify"
)

// The functions here make a call for the command, on the broker's own copy of the arguments.
// They follow no symlink at the end of the path.

// performAt makes the call on a name in dir. It returns proceed for a call that it cannot make.
func performAt(r *request, p *place, dir int, name string) answer {
	switch r.Action {
	case notify.Open, notify.OpenHow, notify.Creat:
		ordinary := !p.Exists() || p.Is(unix.S_IFREG) || p.Is(unix.S_IFDIR)
		if ordinary && !r.how.Has(unix.O_PATH) {
			return openAt(r, dir, name, !p.Exists())
		}
	case notify.Mkdir:
		return answerFor(unix.Mkdirat(dir, name, r.Caller().ApplyUmask(r.Value())))
	case notify.Unlink, notify.Rmdir:
		return answerFor(unlink(dir, name, r.RemovesDirectory()))
	case notify.Symlink:
		if target, ok := r.Text(r.Args[0]); ok {
			return answerFor(unix.Symlinkat(target, dir, name))
		}
	case notify.Chown:
		user, group := newOwner(r)
		return answerFor(unix.Fchownat(dir, name, user, group, unix.AT_SYMLINK_NOFOLLOW))
	case notify.Chmod:
		return chmodAt(dir, name, uint32(r.Value()))
	case notify.Truncate:
		return onFile(dir, name, func(path string) error { return unix.Truncate(path, int64(r.Args[1])) })
	case notify.Times:
		if times, ok := r.NewTimes(); ok {
			return answerFor(unix.UtimesNanoAt(dir, name, times, unix.AT_SYMLINK_NOFOLLOW))
		}
	default:
	}
	return proceed
}

func newOwner(r *request) (user, group int) {
	return int(int32(r.Value())), int(int32(r.AfterValue(1)))
}

// openAt opens a file and hands it over. fresh says that the file is expected to be new.
func openAt(r *request, dir int, name string, fresh bool) answer {
	fd, err := openAsCaller(r, dir, name, fresh)
	if err != nil {
		return answerFor(err)
	}
	return r.handOver(fd)
}

// openAsCaller opens a file with the call's flags and the caller's umask.
func openAsCaller(r *request, dir int, name string, fresh bool) (int, error) {
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_SYNC | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC |
		unix.O_TMPFILE
	// A pipe may have taken the file's place, and must not hold the broker up.
	const added = unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	mode := r.Caller().ApplyUmask(r.how.Mode)
	fd, err := unix.Openat(dir, name, int(r.how.Flags&kept)|added, mode)
	if err != nil {
		return -1, err
	}
	if fresh {
		_ = unix.Fchmod(fd, mode) // undoes our own umask
	}
	_ = unix.SetNonblock(fd, r.how.Has(unix.O_NONBLOCK))
	return fd, nil
}

// onFile is for a call that would follow a symlink in the file's place. It gets that symlink itself.
func onFile(dir int, name string, call func(path string) error) answer {
	return withFile(dir, name, func(fd int) answer { return answerFor(call(notify.FDPath(fd))) })
}

// withFile is onFile that gives an O_PATH descriptor.
func withFile(dir int, name string, call func(fd int) answer) answer {
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS}
	fd, err := unix.Openat2(dir, name, &how)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fd)
	return call(fd)
}

func chmodAt(dir int, name string, mode uint32) answer {
	return onFile(dir, name, func(path string) error { return unix.Chmod(path, mode&0o7777) })
}

// changeOpenFile is changeAttributes for an O_PATH descriptor. It truncates without the broker's lock,
// as that waits for whoever has a lease on the file, who may need the broker first.
func (s *sandbox) changeOpenFile(r *request, file int) answer {
	if r.Action != notify.Truncate {
		return answerFor(changeAttributes(r, notify.FDPath(file)))
	}
	own, err := unix.FcntlInt(uintptr(file), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	size := int64(r.Args[1])
	return s.tasks.answerLater(r, func() answer {
		defer unix.Close(own)
		return answerFor(uninterrupted(func() error { return unix.Truncate(notify.FDPath(own), size) }))
	})
}

// uninterrupted repeats a call that a signal to this process has failed, as it can on FUSE or SMB.
func uninterrupted(call func() error) error {
	for {
		if err := call(); !errors.Is(err, unix.EINTR) {
			return err
		}
	}
}

// changeAttributes does to a file what the call asks. file is a symlink of /proc to it.
func changeAttributes(r *request, file string) error {
	switch r.Action {
	case notify.Truncate:
		return unix.Truncate(file, int64(r.Args[1]))
	case notify.Chmod:
		return uninterrupted(func() error { return unix.Chmod(file, uint32(r.Value())&0o7777) })
	case notify.Chown:
		user, group := newOwner(r)
		return unix.Chown(file, user, group)
	case notify.Times:
		times, ok := r.NewTimes()
		if !ok {
			return unix.EFAULT
		}
		return unix.UtimesNanoAt(unix.AT_FDCWD, file, times, 0)
	case notify.SetXattr, notify.RemoveXattr:
		return changeXattr(r, file)
	default:
		return unix.EOPNOTSUPP
	}
}

func changeXattr(r *request, file string) error {
	const maxValue = 64 << 10
	name, ok := r.Text(r.Value())
	size := r.AfterValue(2)
	switch {
	case !ok:
		return unix.EFAULT
	// The others take capabilities, which this process may have and the command has not.
	case !strings.HasPrefix(name, "user.") && !strings.HasPrefix(name, "system.posix_acl_"):
		return unix.EOPNOTSUPP
	case r.Action == notify.RemoveXattr:
		return unix.Removexattr(file, name)
	case size > maxValue:
		return unix.E2BIG
	}
	data := r.Memory(r.AfterValue(1), int(size))
	if data == nil && size > 0 {
		return unix.EFAULT
	}
	return unix.Setxattr(file, name, data, int(int32(r.AfterValue(3))))
}
