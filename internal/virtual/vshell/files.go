package vshell

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"

	gbfs "github.com/ewhauser/gbash/fs"

	"github.com/cordon-run/cordon/internal/virtual/vfs"
	"github.com/cordon-run/cordon/internal/virtual/vlink"
)

// files is the file system as gbash wants it. gbash keeps the working folder, and gives absolute paths.
type files struct{ *vlink.Client }

func (f files) view(ctx context.Context) vlink.View {
	view := callerOf(ctx).view
	view.Client = f.Client
	return view
}

func (files) Getwd() string      { return "/" }
func (files) Chdir(string) error { return nil }

func (f files) Open(ctx context.Context, name string) (gbfs.File, error) {
	return f.OpenFile(ctx, name, os.O_RDONLY, 0)
}

func (f files) OpenFile(ctx context.Context, name string, flag int, perm fs.FileMode) (gbfs.File, error) {
	file, err := f.view(ctx).Open(name, flag, perm)
	if err != nil {
		return nil, err
	}
	return file, nil
}

func (f files) Stat(ctx context.Context, name string) (fs.FileInfo, error) {
	if callerOf(ctx).layingOut.Load() {
		return vfs.Info{FileMode: fs.ModeDir | 0o755}, nil // so every stub seems to be there
	}
	return f.stat(ctx, name, true)
}

func (f files) Lstat(ctx context.Context, name string) (fs.FileInfo, error) {
	return f.stat(ctx, name, false)
}

func (f files) ReadDir(ctx context.Context, name string) ([]fs.DirEntry, error) {
	infos, err := f.view(ctx).ReadDir(name)
	entries := make([]fs.DirEntry, len(infos))
	for i, info := range infos {
		entries[i] = fs.FileInfoToDirEntry(info)
	}
	return entries, err
}

func (f files) Readlink(ctx context.Context, name string) (string, error) {
	return f.view(ctx).Readlink(name)
}

func (f files) Realpath(ctx context.Context, name string) (string, error) {
	callerOf(ctx).layingOut.Store(false) // this call is the last step of it
	resolved, err := f.Resolve(name)
	if err != nil && f.onTheWayOut(ctx, name) {
		return name, nil
	}
	return resolved, err
}

func (f files) Symlink(ctx context.Context, target, name string) error {
	return f.view(ctx).Symlink(target, name)
}

func (files) Link(_ context.Context, _, name string) error {
	return &fs.PathError{Op: "link", Path: name, Err: syscall.ENOTSUP}
}

// Chown changes nothing, as there is one user.
func (f files) Chown(ctx context.Context, name string, _, _ uint32, _ bool) error {
	return f.view(ctx).Touch(name, time.Time{})
}

func (f files) Chmod(ctx context.Context, name string, mode fs.FileMode) error {
	if callerOf(ctx).layingOut.Load() {
		return nil
	}
	return f.view(ctx).Chmod(name, mode)
}

func (f files) Chtimes(ctx context.Context, name string, _, modified time.Time) error {
	return f.view(ctx).Touch(name, modified)
}

func (f files) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	if callerOf(ctx).layingOut.Load() {
		return nil
	}
	view := f.view(ctx)
	err := view.Mkdir(name, perm)
	if errors.Is(err, fs.ErrNotExist) {
		err = f.MkdirAll(ctx, path.Dir(name), perm|0o700)
		if err == nil {
			err = view.Mkdir(name, perm)
		}
	}
	if errors.Is(err, syscall.EEXIST) {
		if info, statErr := view.Stat(name, true); statErr == nil && info.IsDir() {
			return nil
		}
	}
	return err
}

func (f files) Remove(ctx context.Context, name string, recursive bool) error {
	view := f.view(ctx)
	err := view.Remove(name)
	if !recursive || !errors.Is(err, syscall.ENOTEMPTY) {
		return err
	}
	infos, err := view.ReadDir(name)
	for i := 0; i < len(infos) && err == nil; i++ {
		err = f.Remove(ctx, path.Join(name, infos[i].Name()), true)
	}
	if err != nil {
		return err
	}
	return view.Remove(name)
}

func (f files) Rename(ctx context.Context, oldName, newName string) error {
	return f.view(ctx).Rename(oldName, newName)
}
