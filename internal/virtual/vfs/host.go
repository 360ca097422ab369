package vfs

import (
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"slices"
	"syscall"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// hostError leaves out the host's paths.
func hostError(err error) error {
	if errno, ok := errors.AsType[syscall.Errno](err); ok {
		return errno
	} else if err != nil {
		return syscall.EIO
	}
	return nil
}

// look brings in these names of a folder of the host. They are matched against
// its listing, so that no other spelling finds a file on a host that ignores case.
func (f *FS) look(dir spot, names ...string) error {
	n := dir.node
	unseen := func(name string) bool {
		child, listed := n.names[name]
		return listed && child == nil
	}
	if !n.onHost || n.names != nil && !slices.ContainsFunc(names, unseen) {
		return nil
	}
	root, err := dir.zone.In(dir.name())
	if err != nil {
		return hostError(err)
	}
	defer root.Close()
	if n.names == nil {
		n.names, err = list(root)
		if err != nil {
			return hostError(err)
		}
	}
	for _, name := range names {
		if !unseen(name) {
			continue
		}
		n.names[name], err = f.adopt(root, name)
		if errors.Is(err, fs.ErrNotExist) {
			delete(n.names, name)
		} else if err != nil {
			return hostError(err)
		}
	}
	return nil
}

func list(root *os.Root) (map[string]*node, error) {
	dir, err := root.Open(".")
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	all, err := dir.Readdirnames(-1)
	if err != nil {
		return nil, err
	}
	names := make(map[string]*node, len(all))
	for _, name := range all {
		names[name] = nil
	}
	return names, nil
}

func (f *FS) adopt(root *os.Root, name string) (*node, error) {
	info, err := root.Lstat(name)
	if err != nil {
		return nil, err
	}
	n := f.newNode(info.Mode() & (fs.ModeType | fs.ModePerm))
	n.modified, n.names = info.ModTime(), nil
	switch {
	case n.isLink():
		target, err := root.Readlink(name)
		if err != nil || target == "" {
			return nil, fs.ErrNotExist
		}
		n.target = target
	case n.mode.IsDir() || n.mode.IsRegular():
		n.onHost, n.hostSize = true, info.Size()
	default:
		return nil, fs.ErrNotExist // a pipe, a socket or a device would lead out
	}
	return n, nil
}

// children returns all that is in a folder, by name.
func (f *FS) children(dir spot) (all []spot, err error) {
	if err := f.look(dir); err != nil {
		return nil, err
	}
	names := slices.Sorted(maps.Keys(dir.node.names))
	if err := f.look(dir, names...); err != nil {
		return nil, err
	}
	for _, name := range names {
		if s, err := f.child(dir, name); err != nil {
			return nil, err
		} else if s.node != nil {
			all = append(all, s)
		}
	}
	return all, nil
}

func openOnHost(s spot) (*os.File, error) {
	file, err := s.zone.Open(s.name())
	if err != nil {
		return nil, hostError(err)
	}
	info, err := file.Stat()
	if err != nil {
		return nil, hostError(errors.Join(err, file.Close()))
	}
	s.node.hostSize = info.Size()
	if s.node.firstRead == nil {
		s.node.firstRead = info
	}
	return file, nil
}

// load makes a file's content the tree's own.
func (f *FS) load(s spot) error {
	n := s.node
	if !n.onHost || !n.mode.IsRegular() {
		return nil
	}
	file, err := openOnHost(s)
	if err != nil {
		return err
	}
	defer file.Close()
	if err := f.resize(n, n.hostSize); err != nil {
		return err
	}
	if _, err := io.CopyN(io.NewOffsetWriter(&n.data, 0), file, n.hostSize); err != nil {
		return hostError(errors.Join(err, f.resize(n, 0)))
	}
	n.onHost = false
	return nil
}

func (f *FS) resize(n *node, size int64) error {
	switch {
	case size < 0:
		return syscall.EINVAL
	case size > filetree.MaxBytes:
		return syscall.EFBIG
	case !f.config.Reserve(size - n.data.size):
		return syscall.ENOSPC
	}
	n.data.resize(size)
	return nil
}
