package vfs

import (
	"errors"
	"io"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/stage"
)

// A File is open. Its methods are those of [os.File].
type File struct {
	fs     *FS
	node   *node
	name   string
	flag   int
	offset int64
	// host is read for as long as the node is on the host.
	host *os.File
	// A device has these. They may block, and so are called with no lock.
	reader io.Reader
	writer io.Writer
}

func (h *File) do(op string, call func() error) error {
	return h.fs.do(op, h.name, func() error {
		if !h.fs.open[h] {
			return syscall.EBADF
		}
		return call()
	})
}

func (h *File) Read(data []byte) (int, error) { return h.read(data, &h.offset) }

// ReadAt differs from [os.File.ReadAt] in that a short read is no error.
func (h *File) ReadAt(data []byte, offset int64) (int, error) { return h.read(data, &offset) }

func (h *File) read(data []byte, offset *int64) (n int, err error) {
	if h.reader != nil && h.fs.alive.Err() == nil {
		return h.reader.Read(data)
	}
	err = h.do("read", func() (err error) {
		switch {
		case h.flag&os.O_WRONLY != 0:
			return syscall.EBADF
		case h.node.mode.IsDir():
			return syscall.EISDIR
		case *offset < 0:
			return syscall.EINVAL
		case h.node.onHost:
			if n, err = h.host.ReadAt(data, *offset); errors.Is(err, io.EOF) {
				err = nil
			}
		case *offset < int64(len(h.node.data)):
			n = copy(data, h.node.data[*offset:])
		}
		*offset += int64(n)
		return hostError(err)
	})
	if err == nil && n == 0 && len(data) > 0 {
		return 0, io.EOF
	}
	return n, err
}

func (h *File) Write(data []byte) (int, error) { return h.write(data, &h.offset) }

// WriteAt leaves the offset as it is.
func (h *File) WriteAt(data []byte, offset int64) (int, error) { return h.write(data, &offset) }

func (h *File) write(data []byte, offset *int64) (n int, err error) {
	if h.writer != nil {
		return h.writer.Write(data)
	}
	err = h.change("write", func() error {
		size := int64(len(h.node.data))
		switch {
		case len(data) == 0:
			return nil
		case h.flag&os.O_APPEND != 0:
			*offset = size
		case *offset < 0 || *offset > stage.MaxBytes:
			return syscall.EFBIG
		}
		if err := h.fs.resize(h.node, max(size, *offset+int64(len(data)))); err != nil {
			return err
		}
		n = copy(h.node.data[*offset:], data)
		*offset += int64(n)
		return nil
	})
	return n, err
}

func (h *File) change(op string, call func() error) error {
	return h.do(op, func() error {
		if h.flag&(os.O_WRONLY|os.O_RDWR) == 0 || h.writer != nil {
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

// Seek sets the offset.
func (h *File) Seek(offset int64, whence int) (int64, error) {
	err := h.do("seek", func() error {
		switch whence {
		case io.SeekCurrent:
			offset += h.offset
		case io.SeekEnd:
			offset += h.node.info("").size
		}
		if offset < 0 || h.reader != nil {
			return syscall.EINVAL
		}
		h.offset = offset
		return nil
	})
	return offset, err
}

// Stat returns an [Info].
func (h *File) Stat() (info fs.FileInfo, err error) {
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
	if delete(h.fs.open, h); h.host != nil {
		_ = h.host.Close()
	}
	h.node.handles--
	h.fs.release(h.node)
}
