package statedir

import (
	"os"
	"path/filepath"
)

// removeTree removes a directory whatever modes a command has left in it, and
// returns the bytes that it held.
func removeTree(dir string) (size int64, err error) {
	root, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return 0, err
	}
	defer root.Close()
	return RemoveIn(root, filepath.Base(dir))
}

// RemoveIn is [os.Root.RemoveAll] for what a command has left, and returns the bytes that it held.
func RemoveIn(root *os.Root, name string) (size int64, err error) {
	return openUp(root, name), root.RemoveAll(name)
}

// openUp lets the owner empty every directory, as Go's module cache does not, and adds up the files.
// It does without io/fs, which takes no name that is not UTF-8. The removal names what is in the way.
func openUp(root *os.Root, name string) (size int64) {
	info, err := root.Lstat(name)
	if err != nil {
		return 0
	}
	if !info.IsDir() {
		return info.Size()
	}
	_ = root.Chmod(name, 0o700)
	inner, err := root.OpenRoot(name + "/.") // which does not wait for a pipe
	if err != nil {
		return 0
	}
	defer inner.Close()
	dir, err := inner.Open(".")
	if err != nil {
		return 0
	}
	names, _ := dir.Readdirnames(-1)
	_ = dir.Close()
	for _, name := range names {
		size += openUp(inner, name)
	}
	return size
}

// Remove removes a directory that a command has had.
func Remove(dir string) error {
	_, err := removeTree(dir)
	return err
}
