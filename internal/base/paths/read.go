package paths

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"syscall"
)

// ErrNotRegular is the error for reading a directory, a pipe or a device.
var ErrNotRegular = errors.New("not a regular file")

// ReadIn reads a regular file of at most limit bytes that a command may have
// planted. It follows no symlink out of dir and does not hang on a pipe.
func ReadIn(dir, name string, limit int64) ([]byte, error) {
	if dir != "" {
		dir += "/." // the name alone would wait for a pipe
	}
	root, err := os.OpenRoot(dir)
	if err != nil {
		return nil, err
	}
	defer root.Close()
	file, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return ReadRegular(file, limit)
}

// ReadRegular reads an open file if it is a regular one of at most limit bytes.
func ReadRegular(file *os.File, limit int64) ([]byte, error) {
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	if !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is %w", filepath.Base(file.Name()), ErrNotRegular)
	}
	return ReadAtMost(file, limit)
}

// ReadAtMost reads a file to its end, or fails if it is over limit bytes.
func ReadAtMost(file *os.File, limit int64) ([]byte, error) {
	data, err := io.ReadAll(io.LimitReader(file, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is larger than %d KiB", filepath.Base(file.Name()), limit>>10)
	}
	return data, err
}
