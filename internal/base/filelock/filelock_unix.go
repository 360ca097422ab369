//go:build unix

// Package filelock takes locks that the kernel drops when their holder dies.
package filelock

import (
	"errors"
	"io/fs"
	"os"
	"syscall"
)

// Try takes an exclusive lock, held until the file is closed, and reports
// whether it was free.
func Try(file *os.File) bool { return flock(file, syscall.LOCK_EX|syscall.LOCK_NB) == nil }

// Wait waits for an exclusive lock.
func Wait(file *os.File) error { return flock(file, syscall.LOCK_EX) }

// Share waits for a shared lock.
func Share(file *os.File) error { return flock(file, syscall.LOCK_SH) }

// Release lets go of a lock, and leaves the file open.
func Release(file *os.File) { _ = flock(file, syscall.LOCK_UN) }

// Held reports whether someone has an exclusive lock on the file at path, or may have.
func Held(path string) bool {
	file, err := os.Open(path)
	if err != nil {
		return !errors.Is(err, fs.ErrNotExist)
	}
	defer file.Close()
	return errors.Is(flock(file, syscall.LOCK_SH|syscall.LOCK_NB), syscall.EWOULDBLOCK)
}

// OpenDir opens what stands for a directory's lock.
func OpenDir(dir string) (*os.File, error) { return os.Open(dir) }

func flock(file *os.File, how int) error {
	for {
		if err := syscall.Flock(int(file.Fd()), how); !errors.Is(err, syscall.EINTR) {
			return err
		}
	}
}
