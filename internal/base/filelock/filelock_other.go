//go:build !unix && !windows

package filelock

import (
	"errors"
	"os"
)

// Try never gets a lock on this system, so nothing runs unrecorded.
func Try(*os.File) bool { return false }

// Wait fails on this system.
func Wait(*os.File) error { return errors.ErrUnsupported }

// Share fails on this system.
func Share(*os.File) error { return errors.ErrUnsupported }

// Held is false on this system.
func Held(string) bool { return false }

// OpenDir fails on this system.
func OpenDir(string) (*os.File, error) { return nil, errors.ErrUnsupported }
