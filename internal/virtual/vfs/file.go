package vfs

import (
	"errors"
	"io"
	"os"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A File is open. It has no offset of its own.
type File struct {
	// Device is the name in /dev of a file whose reads and writes are the caller's business.
	Device string

	fs   *FS
	node *node
	name string
	flag int
	// host is read for as long as the node is on the host.
	host *os.File
}

func (h *File) do(op string, call func() error) error {
	return h.fs.do(op, h.name, func() error {
		if !h.fs.open[h] {
			return syscall.EBADF
		}
		return call()
	})
}

// ReadAt differs from [os.File.ReadAt] in that a short or empty read is no error.
func (h *File) ReadAt(data []byte, offset int64) (n int, err error) {
	err = h.do("read", func() (err error) {
		switch {
		case h.flag&os.O_WRONLY != 0:
			return syscall.EBADF
		case h.node.mode.IsDir():
			return syscall.EISDIR
		case offset < 0:
			return syscall.EINVAL
		case h.node.onHost:
			n, err = h.host.ReadAt(data, offset)
		default:
			n, err = h.node.data.ReadAt(data, offset)
		}
		if errors.Is(err, io.EOF) {
			return nil
		}
		return hostError(err)
	})
	return n, err
}

// WriteAt writes at the end of a file that was opened to append.
func (h *File) WriteAt(data []byte, offset int64) (n int, err error) {
	err = h.change("write", func() error {
		size := h.node.data.size
		switch {
		case len(data) == 0:
			return nil
		case h.flag&os.O_APPEND != 0:
			offset = size
		case offset < 0 || offset > filetree.MaxBytes:
			return syscall.EFBIG
		}
		if err := h.fs.resize(h.node, max(size, offset+int64(len(data)))); err != nil {
			return err
		}
		n, _ = h.node.data.WriteAt(data, offset)
		return nil
	})
	return n, err
}

func (h *File) change(op string, call func() error) error {
	return h.do(op, func() error {
		if h.flag&(os.O_WRONLY|os.O_RDWR) == 0 || h.Device != "" {
			return syscall.EBADF
		}
		h.node.modified = time.Now()
		return call()
	})
}

// Truncate sets the size.
func (h *File) Truncate(size int64) error {
	return h.change("truncate", func() error { return h.fs.resize(h.node, size) })
}

// Stat describes the file.
func (h *File) Stat() (info Info, err error) {
	err = h.do("stat", func() error {
		info = h.node.info(h.name)
		return nil
	})
	return info, err
}

// Close never fails.
func (h *File) Close() error {
	h.fs.mu.Lock()
	defer h.fs.mu.Unlock()
	h.close()
	return nil
}

func (h *File) close() {
	if !h.fs.open[h] {
		return
	}
	delete(h.fs.open, h)
	if h.host != nil {
		_ = h.host.Close()
	}
	h.node.handles--
	h.fs.release(h.node)
}
