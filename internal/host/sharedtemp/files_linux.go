package sharedtemp

import (
	"errors"
	"io"
	"math"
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

func entriesOf(dir string) []os.DirEntry {
	entries, _ := readDir(dir, math.MaxInt) // after an error it has those so far
	return entries
}

// readDir returns a directory's first entries. It follows no symlink.
func readDir(dir string, most int) (entries []os.DirEntry, _ error) {
	found, err := paths.OpenDir(dir)
	if err != nil {
		return nil, err
	}
	defer unix.Close(found)
	fd, err := unix.Openat(found, ".", unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(fd), dir)
	defer file.Close()
	entries, err = file.ReadDir(most)
	if errors.Is(err, io.EOF) {
		return nil, nil
	}
	return entries, err
}
