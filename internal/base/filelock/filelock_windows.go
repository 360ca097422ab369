// Package filelock takes locks that the kernel drops when their holder dies.
package filelock

import (
	"errors"
	"io/fs"
	"os"

	"golang.org/x/sys/windows"
)

// Try takes an exclusive lock, held until the file is closed, and reports
// whether it was free.
func Try(file *os.File) bool {
	return lock(file, windows.LOCKFILE_EXCLUSIVE_LOCK|windows.LOCKFILE_FAIL_IMMEDIATELY) == nil
}

// Wait waits for an exclusive lock.
func Wait(file *os.File) error { return lock(file, windows.LOCKFILE_EXCLUSIVE_LOCK) }

// Share waits for a shared lock.
func Share(file *os.File) error { return lock(file, 0) }

// Held reports whether someone has an exclusive lock on the file at path, or may have.
func Held(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	defer unlock(file) // closing drops a lock only after a while
	return lock(file, windows.LOCKFILE_FAIL_IMMEDIATELY) != nil
}

// OpenDir opens what stands for a directory's lock. Windows locks only files.
func OpenDir(dir string) (*os.File, error) {
	return os.OpenFile(dir+".lock", os.O_RDWR|os.O_CREATE, 0o600)
}

// A lock here bars reads and writes, so it covers a byte that no file reaches.
func farByte() *windows.Overlapped { return &windows.Overlapped{OffsetHigh: 1 << 30} }

// lock replaces the file's own lock, as flock does. Windows would stack them.
func lock(file *os.File, flags uint32) error {
	unlock(file)
	return windows.LockFileEx(windows.Handle(file.Fd()), flags, 0, 1, 0, farByte())
}

func unlock(file *os.File) {
	_ = windows.UnlockFileEx(windows.Handle(file.Fd()), 0, 1, 0, farByte()) // fails where there is none
}
