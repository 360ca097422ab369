package notify

import (
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// FDPath returns the name under which this process reaches one of its own descriptors.
func FDPath(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// PathOf returns the path of one of the caller's open files, or of its working directory.
// It is empty for a pipe, a socket or a removed file.
func (r *Request) PathOf(fd int) string {
	if fd == unix.AT_FDCWD && r.cache.onlyRecent {
		return r.Follow(unix.AT_FDCWD, r.Caller().Proc("cwd"))
	}
	return r.RecentPathOf(fd)
}

// StartOf is PathOf for the directory at which a relative name starts. A removed directory still has a way up,
// which `rm -r ../*` takes. start is then the first one on that way that has a path, and rest goes on from there.
func (r *Request) StartOf(fd int, name string) (start, rest string) {
	start, rest = r.PathOf(fd), name
	for start == "" && rest != "" && r.Lost == nil {
		step, after, _ := strings.Cut(rest, "/")
		if step != "." && step != ".." {
			break
		}
		rest = strings.TrimLeft(after, "/")
		start = r.pathAbove(fd, name[:len(name)-len(rest)])
	}
	return start, rest
}

func (r *Request) pathAbove(fd int, dots string) string {
	from := r.Caller().FDPath(fd)
	if fd == unix.AT_FDCWD {
		from = r.Caller().Proc("cwd")
	}
	dir, err := unix.Open(from+"/"+dots, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return ""
	}
	defer unix.Close(dir)
	return r.Follow(unix.AT_FDCWD, FDPath(dir))
}

// RecentPathOf is PathOf whose working directory may be as old as [DirectoryTTL].
func (r *Request) RecentPathOf(fd int) string {
	lost := r.Lost
	if path := r.cachedPathOf(fd); path != "" {
		return path
	}
	r.Lost = lost
	if fd == unix.AT_FDCWD {
		return r.Follow(unix.AT_FDCWD, r.Caller().Proc("cwd"))
	}
	path := r.Follow(unix.AT_FDCWD, r.Caller().FDPath(fd))
	if !errors.Is(r.Lost, unix.EACCES) {
		return path
	}
	// A process that is not dumpable has that directory closed.
	own, err := r.Caller().Borrow(fd)
	r.Lost = err
	if err != nil {
		return ""
	}
	defer unix.Close(own)
	return r.Follow(unix.AT_FDCWD, FDPath(own))
}

// Follow returns the path behind one of /proc's symlinks to an open file, or "".
func (r *Request) Follow(dir int, link string) string {
	path, err := r.Readlink(dir, link)
	if err != nil {
		if !errors.Is(err, unix.ENOENT) {
			r.Lost = err
		}
		return ""
	}
	if path[0] != '/' || r.isRemoved(dir, link, path) {
		return ""
	}
	return path
}

const removedSuffix = " (deleted)"

// isRemoved does not go by the suffix alone, as a file can also be named so.
func (r *Request) isRemoved(dir int, link, path string) bool {
	if !strings.HasSuffix(path, removedSuffix) {
		return false
	}
	var stat unix.Stat_t
	if unix.Fstatat(dir, link, &stat, 0) != nil {
		return false
	}
	if stat.Nlink == 0 || r.cache.OnRemoved == nil {
		return stat.Nlink == 0
	}
	r.cache.OnRemoved(&stat)
	return unix.Fstatat(dir, link, &stat, 0) == nil && stat.Nlink == 0
}

// Readlink reads a symlink through the request's buffer.
func (r *Request) Readlink(dir int, link string) (string, error) {
	n, err := unix.Readlinkat(dir, link, r.buffer[:])
	if err != nil {
		return "", err
	}
	return string(r.buffer[:n]), nil
}
