//go:build !linux

package virtual

import (
	"io/fs"
	"os"
)

func ownBinary() (string, error) { return os.Executable() }

func offerToOOMKiller() {}

// umask cannot be read here without changing it for other threads.
func umask() fs.FileMode { return 0 }
