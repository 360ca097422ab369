//go:build !linux

package filetree

import (
	"errors"
	"os"
)

func linkOpenFile(*os.File, Directory, string) error { return errors.ErrUnsupported }
