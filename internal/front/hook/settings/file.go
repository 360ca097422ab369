package settings

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/paths"
)

const maxFile = 4 << 20

type content struct {
	text   string
	exists bool
}

func read(path string) (content, error) {
	file, err := paths.OpenNoLinks(path)
	if errors.Is(err, fs.ErrNotExist) {
		return content{}, nil
	} else if err != nil {
		return content{}, err
	}
	defer file.Close()
	data, err := paths.ReadRegular(file, maxFile)
	return content{string(data), true}, err
}

// write replaces a file in one step. mode is for a new one, and its folders.
func write(path, text string, mode fs.FileMode) error {
	if err := os.MkdirAll(filepath.Dir(path), mode|mode&0o444>>2); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil {
		mode = info.Mode().Perm()
	}
	temp, err := os.CreateTemp(filepath.Dir(path), ".cordon-*")
	if err != nil {
		return err
	}
	defer os.Remove(temp.Name())
	_, err = temp.WriteString(text)
	if err := errors.Join(err, temp.Chmod(mode), temp.Sync(), temp.Close()); err != nil {
		return err
	}
	return os.Rename(temp.Name(), path)
}
