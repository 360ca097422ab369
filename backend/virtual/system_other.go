//go:build !linux

package virtual

import (
	"io/fs"
	"os"

	"github.com/cordon-run/cordon"
)

func ownBinary() (string, error) { return os.Executable() }

func offerToOOMKiller() {}

// umask cannot be read here without changing it for other threads.
func umask(*cordon.Host) fs.FileMode { return 0 }
