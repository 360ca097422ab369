package undo

import (
	"errors"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"
)

// Closing any descriptor of a file drops this process's locks on it, and the program around Cordon may
// have a database in the workspace. So the descriptor of a locked file is parked until it has no lock.
var parked struct {
	sync.Mutex
	byInode map[inode]int
}

// openToRead opens a regular file that expected describes, whatever its mode. Give the descriptor to release.
func openToRead(dir int, name string, expected *stat) (int, error) {
	parked.Lock()
	fd, ok := parked.byInode[expected.id()]
	delete(parked.byInode, expected.id())
	parked.Unlock()
	if ok {
		return fd, nil
	}
	const flags = unix.O_RDONLY | unix.O_NONBLOCK | unix.O_NOCTTY | unix.O_CLOEXEC
	fd, err := unix.Openat(dir, name, flags|unix.O_NOFOLLOW, 0)
	if !errors.Is(err, unix.EACCES) {
		return fd, err
	}
	file, err := unix.Openat(dir, name, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	defer unix.Close(file)
	defer regain(file, unix.S_IFREG, unix.S_IRUSR)()
	return unix.Open(pathOf(file), flags, 0)
}

func pathOf(fd int) string { return "/proc/self/fd/" + strconv.Itoa(fd) }

// regain gives the owner access that a command has taken away, until restore is called.
func regain(fd int, fileType, access uint32) (restore func()) {
	var now unix.Stat_t
	if unix.Fstat(fd, &now) != nil || now.Mode&unix.S_IFMT != fileType || now.Mode&access == access {
		return func() {}
	}
	if unix.Chmod(pathOf(fd), now.Mode&0o7777|access) != nil {
		return func() {}
	}
	return func() { _ = unix.Chmod(pathOf(fd), now.Mode&0o7777) } // it has just worked
}

func release(fd int, of *stat) {
	parked.Lock()
	defer parked.Unlock()
	for id, old := range parked.byInode {
		if !isLocked(old) {
			_ = unix.Close(old)
			delete(parked.byInode, id)
		}
	}
	if !isLocked(fd) {
		_ = unix.Close(fd)
		return
	}
	_, _ = unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_UNLCK) // it mostly has none
	if parked.byInode == nil {
		parked.byInode = map[inode]int{}
	}
	id := of.id()
	if _, taken := parked.byInode[id]; taken {
		id = inode{number: uint64(fd)} // no file has device zero
	}
	parked.byInode[id] = fd
}

// isLocked asks as an open file description, which finds this process's own locks too.
func isLocked(fd int) bool {
	lock := unix.Flock_t{Type: unix.F_WRLCK}
	return unix.FcntlFlock(uintptr(fd), unix.F_OFD_GETLK, &lock) == nil && lock.Type != unix.F_UNLCK
}
