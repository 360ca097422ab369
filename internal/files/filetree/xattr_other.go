//go:build !linux && !darwin

package filetree

import "os"

// readXattrs finds none on this system.
func readXattrs(*os.File) xattrs { return nil }

// write does nothing on this system.
func (xattrs) write(*os.File) error { return nil }
