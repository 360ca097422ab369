package filetree

import (
	"os"

	"golang.org/x/sys/unix"
)

const hasSyncfs = true

// syncfs puts on disk the whole file system that a path is in.
func syncfs(path string) error {
	dir, err := os.Open(path)
	if err != nil {
		return err
	}
	defer dir.Close()
	return unix.Syncfs(int(dir.Fd()))
}
