package vfs

import (
	"cmp"
	"io/fs"
	"path"
	"strings"
	"syscall"
	"time"
)

const (
	umask = 0o022
	// nameCost is about what the tree holds for a name.
	nameCost = 512
)

func (f *FS) masked(perm fs.FileMode) fs.FileMode { return perm.Perm() &^ (umask | f.config.Umask) }

// mayRename covers making and removing a name too.
func mayRename(s spot) error {
	switch {
	case s.node != nil && s.node.fixed:
		return syscall.EBUSY
	case s.dir.mode&0o200 == 0:
		return syscall.EACCES
	}
	return nil
}

func (v View) create(s spot, mode fs.FileMode, target string) (*node, error) {
	if s.node != nil && s.listed() {
		return nil, syscall.EEXIST
	}
	if err := v.mayWrite(s, mode.IsDir()); err != nil {
		return nil, err
	}
	if err := cmp.Or(mayRename(s), v.note(s)); err != nil {
		return nil, err
	}
	if !v.config.Reserve(nameCost + int64(len(target))) {
		return nil, syscall.ENOSPC
	}
	n := v.newNode(mode)
	n.target = target
	s.dir.names[path.Base(s.path)], s.dir.modified = n, n.modified
	return n, nil
}

func (v View) make(op, name string, mode fs.FileMode, target string) error {
	return v.do(op, name, func() error {
		s, err := v.walk(name, false)
		if err == nil {
			_, err = v.create(s, mode, target)
		}
		return err
	})
}

// Mkdir makes one folder.
func (v View) Mkdir(name string, perm fs.FileMode) error {
	return v.make("mkdir", name, fs.ModeDir|v.masked(perm), "")
}

// Symlink makes a symlink.
func (v View) Symlink(target, name string) error {
	if target == "" || len(target) > maxPath || strings.ContainsRune(target, 0) {
		return &fs.PathError{Op: "symlink", Path: name, Err: syscall.EINVAL}
	}
	return v.make("symlink", name, fs.ModeSymlink|0o777, target)
}

// Remove removes a file, a symlink or an empty folder.
func (v View) Remove(name string) error {
	return v.do("remove", name, func() error {
		s, err := v.findToChange(name, false)
		if err != nil {
			return err
		}
		if err := cmp.Or(mayRename(s), v.empty(s)); err != nil {
			return err
		}
		if err := v.note(s); err != nil {
			return err
		}
		v.unlink(s)
		return nil
	})
}

func (f *FS) empty(s spot) error {
	if !s.node.mode.IsDir() {
		return nil
	}
	all, err := f.children(s)
	if len(all) > 0 {
		return syscall.ENOTEMPTY
	}
	return err
}

func (f *FS) unlink(s spot) {
	delete(s.dir.names, path.Base(s.path))
	s.dir.modified, s.node.removed = time.Now(), true
	f.release(s.node)
}

// release gives back a file's bytes once it has no name and no handle.
func (f *FS) release(n *node) {
	if n.removed && n.handles == 0 {
		f.config.Reserve(-nameCost - n.data.size - int64(len(n.target)))
		n.data, n.target = content{}, ""
	}
}

// Chmod sets permissions. Those of a folder do not reach the host.
func (v View) Chmod(name string, perm fs.FileMode) error {
	return v.do("chmod", name, func() error {
		s, err := v.findToChange(name, true)
		if err == nil && s.node.mode.IsRegular() {
			err = v.own(s)
		}
		if err == nil {
			s.node.mode = s.node.mode.Type() | perm.Perm()
		}
		return err
	})
}

// own readies a file for a change.
func (f *FS) own(s spot) error {
	if err := f.note(s); err != nil {
		return err
	}
	return f.load(s)
}

// Touch sets the time of the last change, which does not reach the host.
func (v View) Touch(name string, modified time.Time) error {
	return v.do("touch", name, func() error {
		s, err := v.findToChange(name, true)
		if err == nil && !modified.IsZero() {
			s.node.modified = modified
		}
		return err
	})
}
