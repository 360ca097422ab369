package preview

import (
	"errors"
	"io/fs"
	"os"
	"slices"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A folder is open, and was reached by no link. The zero value has nothing in it.
//
// A command can take away the owner's own access. What only looks gets that back for as long as it must.
type folder struct{ *os.Root }

func inTop(path string, do func(folder) error) error {
	if paths.Key(paths.Canonical(path)) != paths.Key(path) {
		return &fs.PathError{Op: "open", Path: path, Err: syscall.ENOTDIR}
	}
	if info, err := os.Lstat(path); err == nil && info.Mode()&0o500 != 0o500 && os.Chmod(path, info.Mode()|0o500) == nil {
		defer os.Chmod(path, info.Mode()) //nolint:errcheck // it has just worked
	}
	root, err := os.OpenRoot(path)
	if err != nil {
		return err
	}
	defer root.Close()
	return do(folder{root})
}

// in calls do for the folder at a path below f.
func (f folder) in(path string, do func(folder) error) error {
	if path == "" || path == "." {
		return do(f)
	}
	name, rest, _ := strings.Cut(path, "/")
	info, err := f.look(name)
	if err == nil && (info == nil || !info.IsDir()) {
		err = &fs.PathError{Op: "open", Path: name, Err: syscall.ENOTDIR}
	}
	if err != nil {
		return err
	}
	if info.Mode()&0o500 != 0o500 && f.Chmod(name, info.Mode()|0o500) == nil {
		defer f.Chmod(name, info.Mode()) //nolint:errcheck // it has just worked
	}
	inner, err := filetree.Descend(f.Root, name)
	if err != nil {
		return err
	}
	defer inner.Close()
	return folder{inner}.in(rest, do)
}

// gone reports whether an error of in means that there is no such folder.
func gone(err error) bool { return errors.Is(err, syscall.ENOTDIR) || errors.Is(err, fs.ErrNotExist) }

// look returns nil for a name that is free.
func (f folder) look(name string) (fs.FileInfo, error) {
	if f.Root == nil {
		return nil, nil
	}
	info, err := f.Lstat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	}
	return info, err
}

// has is also true if that cannot be told.
func (f folder) has(name string) bool {
	info, err := f.look(name)
	return info != nil || err != nil
}

func (f folder) names() ([]string, error) {
	if f.Root == nil {
		return nil, nil
	}
	dir, err := f.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	names, err := dir.Readdirnames(-1)
	slices.Sort(names)
	return names, err
}

// open opens a regular file to read it.
func (f folder) open(name string) (*os.File, error) {
	file, err := filetree.OpenFile(f.Root, name)
	if info, _ := f.look(name); errors.Is(err, fs.ErrPermission) && info != nil && info.Mode().IsRegular() && f.Chmod(name, info.Mode()|0o400) == nil {
		defer f.Chmod(name, info.Mode()) //nolint:errcheck // it has just worked
		return filetree.OpenFile(f.Root, name)
	}
	return file, err
}

// sync is best effort, as not every system can do that for a folder.
func (f folder) sync() {
	if dir, err := f.Open("."); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
