package agent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// readReal reads one of the person's files. One that is missing is empty.
func readReal(name string) (d *document, exists bool, err error) {
	var data []byte
	file, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err == nil {
		defer file.Close()
		data, err = paths.ReadRegular(file, maxDocument)
	}
	exists = !errors.Is(err, fs.ErrNotExist)
	if err == nil || !exists {
		d, err = parseDocument(name, data)
	}
	return d, exists, err
}

// writeReal replaces one of the person's files, and keeps a symlink that leads to it.
func writeReal(name string, d *document) error {
	encode := d.editedJSON
	if d.format == tomlFormat {
		encode = d.editedTOML
	}
	data, err := encode()
	if err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return replaceFile(paths.Canonical(name), data)
}

// replaceFile does so in one step, and keeps the mode.
func replaceFile(name string, data []byte) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o700); err != nil {
		return err
	}
	temp, err := os.CreateTemp(filepath.Dir(name), filepath.Base(name)+".cordon-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.Write(data)
	if info, missing := os.Stat(name); missing == nil {
		err = errors.Join(err, temp.Chmod(info.Mode().Perm()))
	}
	if err := errors.Join(err, temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), name)
}
