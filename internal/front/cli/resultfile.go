package cli

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A resultFile is where --result or an export goes. It often lies in the workspace, where the
// command could put a link in its place, so its folder is opened beforehand and
// the name is replaced, never followed.
type resultFile struct {
	dir  *os.Root
	name string
	// stream is set instead for a pipe or a device.
	stream *os.File
	indent string
}

// openResultFile returns nil for no path.
func openResultFile(path, workspace string) (*resultFile, error) {
	if path == "" {
		return nil, nil
	}
	path = paths.Expand(path, account.Process().Home(), paths.Canonical("."))
	inside := paths.Within(path, workspace)
	info, err := os.Lstat(path)
	switch {
	case err != nil || info.Mode().IsRegular():
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder", path)
	case !inside && (info.Mode().Type() != fs.ModeSymlink || paths.WithinAny(path, []string{"/dev", "/proc"})):
		stream, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND, 0)
		return &resultFile{stream: stream}, err
	}
	f := &resultFile{name: filepath.Base(path)}
	top := paths.Parent(path)
	if inside {
		top = workspace // no link that a command left may lead out of it
	}
	root, err := os.OpenRoot(top + "/.")
	if err != nil {
		return nil, err
	}
	defer root.Close()
	// Without the final "/." the open would wait if the name is a FIFO.
	f.dir, err = root.OpenRoot("./" + paths.Parent(path)[len(top):] + "/.")
	if err != nil {
		return nil, err
	}
	// Better to fail now than after the command has run.
	temp, name, err := f.create()
	if err != nil {
		return nil, errors.Join(err, f.dir.Close())
	}
	return f, errors.Join(temp.Close(), f.dir.Remove(name))
}

func (f *resultFile) create() (*os.File, string, error) {
	name := ".cordon-result-" + rand.Text()
	file, err := f.dir.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	return file, name, err
}

func (f *resultFile) write(document any) error {
	if f == nil {
		return nil
	}
	if f.stream != nil {
		return errors.Join(writeIndented(f.stream, document, f.indent), f.stream.Close())
	}
	defer f.dir.Close()
	temp, name, err := f.create()
	if err != nil {
		return fmt.Errorf("write %s: %w", f.name, err)
	}
	err = errors.Join(writeIndented(temp, document, f.indent), temp.Close())
	if err == nil {
		err = f.dir.Rename(name, f.name)
	}
	if err != nil {
		_ = f.dir.Remove(name)
		return fmt.Errorf("write %s: %w", f.name, err)
	}
	return nil
}
