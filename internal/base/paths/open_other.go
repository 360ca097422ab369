//go:build !linux && !darwin && !windows

package paths

import (
	"errors"
	"io/fs"
	"os"
)

// OpenNoLinks fails on a system where no command runs, and so none has left a file.
func OpenNoLinks(path string) (*os.File, error) {
	return nil, &fs.PathError{Op: "open", Path: path, Err: errors.ErrUnsupported}
}
