package observer

import (
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A grant in place is a new mount. A process that was in that folder already,
// or had it open, stays on the old one. For such a process the observer repeats
// the call in the sandbox's present view, where the mounts judge it as usual.

// stale reports whether a call reaches a newly granted place by an old mount.
func (o *Observer) stale(r *request, p *place, write bool) bool {
	if o.first == o.Rules || o.Bare != nil || p.start == "" {
		return false
	}
	if before := o.first.At(p.path); !p.ShowsHost() || before.ShowsHost() && (!write || before.WritesHost() || !p.WritesHost()) {
		return false
	}
	link := "cwd"
	if p.dir != unix.AT_FDCWD {
		link = "fd/" + strconv.Itoa(p.dir)
	}
	var stat unix.Statx_t
	return unix.Statx(unix.AT_FDCWD, r.proc(link), 0, unix.STATX_MNT_ID, &stat) == nil && stat.Mnt_id != o.mountOf(p.start)
}

// repeat makes a call that is stale. One that it cannot make is denied, which
// leads to a second run.
func (o *Observer) repeat(r *request, p *place, op cordon.Op) answer {
	outcome := o.onBehalf(r, func() answer {
		dir, err := o.openInside(paths.Parent(p.path), unix.O_DIRECTORY)
		if err != nil {
			return answerFor(err)
		}
		defer unix.Close(dir)
		return o.repeatAt(r, p, dir, filepath.Base(p.path))
	})
	if outcome != proceed {
		return outcome
	}
	before := o.first.At(p.path)
	rule, errno := before.Rule, unix.EACCES
	if op == cordon.OpWrite {
		rule, errno = before.WriteRule(), unix.EROFS
	}
	o.denials.add(cordon.Denial{Op: op, Target: p.path, Rule: rule, Program: r.programs()[0]}, access.Need{Op: op, Path: o.Rules.Root(p.path)})
	return answer(errno)
}

func (o *Observer) repeatAt(r *request, p *place, dir int, name string) answer {
	switch value := r.arg(r.value); r.action {
	case actOpen, actOpenHow, actCreat:
		if !r.how.has(unix.O_PATH) && (!p.exists() || p.is(unix.S_IFREG) || p.is(unix.S_IFDIR)) {
			return o.openFor(r, dir, name, !p.exists())
		}
	case actMkdir:
		return answerFor(unix.Mkdirat(dir, name, r.masked(value)))
	case actMknod:
		if value&unix.S_IFMT == unix.S_IFIFO && o.Bare != nil {
			return answerFor(unix.Mkfifoat(dir, name, r.masked(value)))
		}
	case actUnlink:
		return answerFor(unix.Unlinkat(dir, name, int(r.arg(r.flags)&unix.AT_REMOVEDIR)))
	case actRmdir:
		return answerFor(unix.Unlinkat(dir, name, unix.AT_REMOVEDIR))
	case actSymlink:
		if target, ok := r.text(r.arg(1)); ok {
			return answerFor(unix.Symlinkat(target, dir, name))
		}
	case actChown:
		return answerFor(unix.Fchownat(dir, name, int(int32(value)), int(int32(r.arg(r.value+1))), unix.AT_SYMLINK_NOFOLLOW))
	case actChmod:
		return onFile(dir, name, func(path string) error { return unix.Chmod(path, uint32(value)&0o7777) })
	case actTruncate:
		return onFile(dir, name, func(path string) error { return unix.Truncate(path, int64(r.arg(2))) })
	case actTimes:
		if times, ok := r.times(); ok {
			return answerFor(unix.UtimesNanoAt(dir, name, times, unix.AT_SYMLINK_NOFOLLOW))
		}
	default:
	}
	return proceed
}

func (o *Observer) openFor(r *request, dir int, name string, fresh bool) answer {
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_SYNC | unix.O_CREAT | unix.O_EXCL | unix.O_TRUNC | unix.O_TMPFILE
	// A pipe may have taken the file's place, and must not hold the observer up.
	mode := r.masked(r.how.mode)
	fd, err := unix.Openat(dir, name, int(r.how.flags&kept)|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_CLOEXEC, mode)
	if err != nil {
		return answerFor(err)
	}
	if fresh {
		_ = unix.Fchmod(fd, mode) // undoes our own umask
	}
	_ = unix.SetNonblock(fd, r.how.has(unix.O_NONBLOCK))
	o.Listener.HandOver(r.ID, fd, r.how.has(unix.O_CLOEXEC))
	return answered
}

// onFile is for a call that would follow a link in the file's place. It gets that link itself.
func onFile(dir int, name string, call func(path string) error) answer {
	fd, err := unix.Openat2(dir, name, &unix.OpenHow{Flags: unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC, Resolve: unix.RESOLVE_NO_SYMLINKS})
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fd)
	return answerFor(call("/proc/self/fd/" + strconv.Itoa(fd)))
}
