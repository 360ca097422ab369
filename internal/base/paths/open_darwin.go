package paths

import (
	"os"

	"golang.org/x/sys/unix"
)

// OpenNoLinks opens a file to read it. It follows no symlink and does not hang on a pipe.
func OpenNoLinks(path string) (*os.File, error) {
	return os.OpenFile(path, os.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY|unix.O_NOFOLLOW_ANY, 0)
}
