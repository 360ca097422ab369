package sharedtemp

import (
	"os"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// linkFile links the very file that it has found to be a regular one, and never replaces a name.
func linkFile(from, to string) {
	fd, err := unix.Open(from, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(fd)
	var file status
	if unix.Fstat(fd, &file.Stat_t) == nil && file.is(unix.S_IFREG) {
		_ = unix.Linkat(unix.AT_FDCWD, "/proc/self/fd/"+strconv.Itoa(fd), unix.AT_FDCWD, to, unix.AT_SYMLINK_FOLLOW)
	}
}

// A status is all zero for a file that is not there.
type status struct{ unix.Stat_t }

func look(path string) (s status) {
	_ = unix.Lstat(path, &s.Stat_t)
	return s
}

func (s status) is(kind uint32) bool { return s.Mode&unix.S_IFMT == kind }

// isUsers is true of the user's own files and directories.
func (s status) isUsers() bool {
	return int(s.Uid) == os.Geteuid() && (s.is(unix.S_IFREG) || s.is(unix.S_IFDIR))
}

func (s status) isSoleFile() bool { return s.isUsers() && s.is(unix.S_IFREG) && s.Nlink == 1 }

func list(dir string) (names []string) {
	for _, entry := range entriesOf(dir) {
		names = append(names, entry.Name())
	}
	return names
}

// entriesOf follows no symlink.
func entriesOf(dir string) []os.DirEntry {
	found, err := paths.OpenDir(dir)
	if err != nil {
		return nil
	}
	defer unix.Close(found)
	fd, err := unix.Openat(found, ".", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil
	}
	file := os.NewFile(uintptr(fd), dir)
	defer file.Close()
	entries, _ := file.ReadDir(0) // after an error it has those so far
	return entries
}
