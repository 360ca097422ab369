//go:build unix

package homescan

import (
	"errors"
	"io/fs"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// A reader lists directories with the syscalls themselves. Package os takes twice as long,
// as it offers each directory to the poller and looks up each name from the root.
type reader struct{ buffer []byte }

type openDir int

func (*reader) open(path string) (openDir, bool) {
	for {
		fd, err := unix.Open(path, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if !errors.Is(err, unix.EINTR) {
			return openDir(fd), err == nil
		}
	}
}

func (d openDir) close() { _ = unix.Close(int(d)) }

func (r *reader) names(d openDir, limit int) (names []string) {
	if r.buffer == nil {
		r.buffer = make([]byte, 8<<10)
	}
	for len(names) < limit {
		n, err := unix.ReadDirent(int(d), r.buffer)
		if errors.Is(err, unix.EINTR) {
			continue
		}
		if n <= 0 {
			break
		}
		_, _, names = unix.ParseDirent(r.buffer[:n], limit-len(names), names)
	}
	return names
}

var user = sync.OnceValue(os.Geteuid)

func (d openDir) lstat(name string) (info, bool) {
	var stat unix.Stat_t
	err := unix.Fstatat(int(d), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	for errors.Is(err, unix.EINTR) {
		err = unix.Fstatat(int(d), name, &stat, unix.AT_SYMLINK_NOFOLLOW)
	}
	mode := fs.FileMode(stat.Mode) & fs.ModePerm
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		mode |= fs.ModeDir
	case unix.S_IFLNK:
		mode |= fs.ModeSymlink
	default:
		mode |= fs.ModeIrregular
	}
	return info{mode: mode, own: int(stat.Uid) == user(), empty: stat.Size == 0}, err == nil
}

func lstat(path string) (info, bool) { return openDir(unix.AT_FDCWD).lstat(path) }
