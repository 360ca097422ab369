//go:build !linux && !darwin

package xattr

import "os"

// Read finds none on this system.
func Read(*os.File) Set { return nil }

// Write does nothing on this system.
func (Set) Write(*os.File) error { return nil }
