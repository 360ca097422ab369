package vfs

import (
	"io/fs"
	"path"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// Info is an [fs.FileInfo]. Its fields are exported so that it can be sent to the interpreter.
type Info struct {
	// NodeID tells files apart. gbash looks for a field of this name.
	NodeID uint64

	BaseName string
	Bytes    int64
	FileMode fs.FileMode
	Modified time.Time
}

func (i Info) Name() string       { return i.BaseName }         //nolint:revive // fs.FileInfo
func (i Info) Size() int64        { return i.Bytes }            //nolint:revive // fs.FileInfo
func (i Info) Mode() fs.FileMode  { return i.FileMode }         //nolint:revive // fs.FileInfo
func (i Info) ModTime() time.Time { return i.Modified }         //nolint:revive // fs.FileInfo
func (i Info) IsDir() bool        { return i.FileMode.IsDir() } //nolint:revive // fs.FileInfo
func (i Info) Sys() any           { return i }                  //nolint:revive // fs.FileInfo

func (n *node) info(name string) Info {
	i := Info{
		NodeID: n.id, BaseName: path.Base(name),
		Bytes:    n.data.size + int64(len(n.target)),
		FileMode: n.mode, Modified: n.modified,
	}
	if n.onHost {
		i.Bytes = n.hostSize
	}
	return i
}

func (s spot) info(name string) Info {
	i := s.node.info(name)
	if s.hidden() {
		// It looks readable, so that a program tries and its denial is seen.
		i.Bytes, i.FileMode, i.Modified = 1, 0o400, time.Unix(0, 0)
		if s.node.mode.IsDir() {
			i.FileMode = fs.ModeDir | 0o500
		}
	}
	return i
}

// Stat describes a file, or without follow a symlink itself.
func (v View) Stat(name string, follow bool) (info Info, err error) {
	err = v.do("stat", name, func() error {
		s, err := v.find(name, follow)
		if err == nil {
			info = s.info(name)
		}
		return err
	})
	return info, err
}

// Readlink returns a symlink's target.
func (v View) Readlink(name string) (target string, err error) {
	err = v.do("readlink", name, func() error {
		s, err := v.find(name, false)
		switch {
		case err != nil:
			return err
		case !s.node.isLink() || s.hidden():
			return syscall.EINVAL
		}
		target = s.node.target
		return nil
	})
	return target, err
}

// ReadDir lists a folder, sorted by name.
func (v View) ReadDir(name string) (infos []Info, err error) {
	err = v.do("readdir", name, func() error {
		dir, err := v.find(name, true)
		switch {
		case err != nil:
			return err
		case !dir.node.mode.IsDir():
			return syscall.ENOTDIR
		case dir.hidden():
			return v.denyRead(dir)
		}
		all, err := v.children(dir)
		for _, s := range all {
			infos = append(infos, s.info(paths.Rooted(s.path)))
		}
		return err
	})
	return infos, err
}
