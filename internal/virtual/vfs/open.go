package vfs

import (
	"io/fs"
	"os"
	"path"
	"syscall"
	"time"
)

// maxOpen keeps a command from using up this process's descriptors.
const maxOpen = 512

var devices = []string{"null", "random", "stdin", "stdout", "stderr"}

// Open is [os.OpenFile].
func (v View) Open(name string, flag int, perm fs.FileMode) (file *File, err error) {
	err = v.do("open", name, func() (err error) {
		if len(v.open) >= maxOpen {
			return syscall.EMFILE
		}
		h := &File{fs: v.FS, name: name, flag: flag}
		var s spot
		if flag&(os.O_WRONLY|os.O_RDWR|os.O_CREATE|os.O_TRUNC) == 0 {
			s, err = v.openToRead(h)
		} else {
			s, err = v.openToWrite(h, perm)
		}
		if err != nil {
			return err
		}
		if s.node.mode&fs.ModeDevice != 0 {
			h.Device = path.Base(s.path)
		}
		file, h.node, v.open[h] = h, s.node, true
		s.node.handles++
		return nil
	})
	return file, err
}

func (v View) openToRead(h *File) (spot, error) {
	s, err := v.find(h.name, true)
	switch {
	case err != nil:
	case s.hidden():
		err = v.denyRead(s)
	case s.node.onHost && s.node.mode.IsRegular():
		h.host, err = openOnHost(s)
	case s.node.mode&0o400 == 0:
		err = syscall.EACCES
	}
	return s, err
}

func (v View) openToWrite(h *File, perm fs.FileMode) (spot, error) {
	creates := h.flag&os.O_CREATE != 0
	exclusive := creates && h.flag&os.O_EXCL != 0
	s, err := v.walk(h.name, !exclusive)
	switch {
	case err != nil:
		return s, err
	case s.node == nil && !creates:
		return v.findToChange(h.name, true)
	case s.node == nil || exclusive:
		s.node, err = v.create(s, v.masked(perm), "")
		return s, err
	case s.node.mode.IsDir():
		return s, syscall.EISDIR
	case s.node.mode&fs.ModeDevice != 0:
		return s, nil
	}
	if err := v.mayWrite(s, false); err != nil {
		return s, err
	}
	if s.node.mode&0o200 == 0 {
		return s, syscall.EACCES
	}
	if h.flag&os.O_TRUNC == 0 {
		return s, v.own(s)
	}
	if err := v.note(s); err != nil {
		return s, err
	}
	s.node.onHost, s.node.modified = false, time.Now()
	return s, v.resize(s.node, 0)
}
