package vfs

import (
	"cmp"
	"path"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// Rename moves a name, also from one zone to another.
func (v View) Rename(oldName, newName string) error {
	return v.do("rename", oldName, func() error {
		from, err := v.findToChange(oldName, false)
		if err != nil {
			return err
		}
		to, err := v.walk(newName, false)
		if err != nil || to.node == from.node {
			return err
		}
		if err := v.mayWrite(to, from.node.mode.IsDir()); err != nil {
			return err
		}
		if err := cmp.Or(mayRename(from), mayRename(to), v.mayReplace(from, to)); err != nil {
			return err
		}
		if err := v.carry(from, to); err != nil {
			return err
		}
		if to.node != nil {
			v.unlink(to)
		}
		delete(from.dir.names, path.Base(from.path))
		to.dir.names[path.Base(to.path)] = from.node
		from.dir.modified, to.dir.modified = time.Now(), time.Now()
		return nil
	})
}

func (f *FS) mayReplace(from, to spot) error {
	switch {
	case paths.Within(to.path, from.path):
		return syscall.EINVAL
	case to.node == nil:
		return nil
	case from.node.mode.IsDir() && !to.node.mode.IsDir():
		return syscall.ENOTDIR
	case !from.node.mode.IsDir() && to.node.mode.IsDir():
		return syscall.EISDIR
	}
	return f.empty(to)
}

// carry judges each name below a folder at both ends, so that a move neither
// uncovers a hidden file nor makes a protected one. It takes their content off the host.
func (v View) carry(from, to spot) error {
	if err := cmp.Or(v.own(from), v.note(to)); err != nil || !from.node.mode.IsDir() {
		return err
	}
	all, err := v.children(from)
	if err != nil {
		return err
	}
	for _, s := range all {
		dest := spot{path: to.path + s.path[len(from.path):], zone: to.zone}
		if len(dest.path) > maxPath {
			return syscall.ENAMETOOLONG
		}
		if err := cmp.Or(v.mayChange(s), v.mayWrite(dest, s.node.mode.IsDir())); err != nil {
			return err
		}
		if err := v.carry(s, dest); err != nil {
			return err
		}
	}
	from.node.onHost = false
	return nil
}
