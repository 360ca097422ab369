//go:build !linux && !darwin

package filetree

import "os"

// ReadXattrs finds none on this system.
func ReadXattrs(*os.File) Xattrs { return nil }

// Write does nothing on this system.
func (Xattrs) Write(*os.File) error { return nil }
