package vlink

import (
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"syscall"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// readAhead spares the shell's read, which takes a byte at a time, a request for each.
const readAhead = 4096

// A File is open. Its methods are those of [os.File].
type File struct {
	client *Client
	id     uint64
	name   string
	flag   int
	// A device has these. They may block, and so are called with no lock.
	reader io.Reader
	writer io.Writer

	mu     sync.Mutex
	closed bool
	offset int64
	// appended says that the offset is the file's end, which only the server knows.
	appended bool
	ahead    cached
}

// A cached part of a file holds until any file changes.
type cached struct {
	data    []byte
	offset  int64
	changes uint64
}

func (f *File) fail(op op, errno syscall.Errno) error {
	return &fs.PathError{Op: string(op), Path: f.name, Err: errno}
}

func (f *File) call(r request) (reply, error) {
	r.Name, r.File = f.name, f.id
	return f.client.call(r)
}

func (f *File) Read(data []byte) (int, error) {
	if f.reader != nil {
		return f.reader.Read(data)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if err := f.findOffset(); err != nil {
		return 0, err
	}
	n, err := f.read(data, f.offset)
	f.offset += int64(n)
	return n, err
}

// ReadAt differs from [os.File.ReadAt] in that a short read is no error.
func (f *File) ReadAt(data []byte, offset int64) (int, error) {
	if f.reader != nil {
		return f.reader.Read(data)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.read(data, offset)
}

func (f *File) read(data []byte, offset int64) (n int, err error) {
	for n < len(data) {
		part, err := f.fetch(offset+int64(n), len(data)-n)
		if err != nil {
			return n, err
		}
		if len(part) == 0 {
			break
		}
		n += copy(data[n:], part)
	}
	if n == 0 && len(data) > 0 {
		return 0, io.EOF
	}
	return n, nil
}

// fetch returns some of what is at an offset, or nothing at the end of the file.
func (f *File) fetch(offset int64, wanted int) ([]byte, error) {
	changes, start := f.client.changes.Load(), offset-f.ahead.offset
	if changes == f.ahead.changes && start >= 0 && start < int64(len(f.ahead.data)) {
		return f.ahead.data[start:], nil
	}
	answer, err := f.call(request{Op: opRead, Offset: offset, Number: int64(min(max(wanted, readAhead), maxData))})
	f.ahead = cached{answer.Data, offset, changes}
	return answer.Data, err
}

func (f *File) Write(data []byte) (int, error) {
	if f.writer != nil {
		return f.writer.Write(data)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	n, err := f.write(data, f.offset)
	if f.flag&os.O_APPEND == 0 {
		f.offset += int64(n)
	} else if n > 0 {
		f.appended = true
	}
	return n, err
}

// WriteAt leaves the offset as it is.
func (f *File) WriteAt(data []byte, offset int64) (int, error) {
	if f.writer != nil {
		return f.writer.Write(data)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.write(data, offset)
}

// write waits for no reply. What is not checked here can only be a lack of room, which ends the run.
func (f *File) write(data []byte, offset int64) (int, error) {
	if f.closed || f.flag&(os.O_WRONLY|os.O_RDWR) == 0 {
		return 0, f.fail(opWrite, syscall.EBADF)
	}
	if offset < 0 || offset > filetree.MaxBytes-int64(len(data)) {
		return 0, f.fail(opWrite, syscall.EFBIG)
	}
	for part := range slices.Chunk(data, maxData) {
		f.client.send(request{Op: opWrite, File: f.id, Offset: offset, Data: part})
		offset += int64(len(part))
	}
	f.client.changes.Add(1)
	return len(data), nil
}

// Truncate sets the size.
func (f *File) Truncate(size int64) error {
	_, err := f.call(request{Op: opTruncate, Number: size})
	f.client.changes.Add(1)
	return err
}

// Seek sets the offset.
func (f *File) Seek(offset int64, whence int) (int64, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if whence == io.SeekCurrent && f.appended {
		whence = io.SeekEnd
	}
	switch whence {
	case io.SeekCurrent:
		offset += f.offset
	case io.SeekEnd:
		info, err := f.Stat()
		if err != nil {
			return 0, err
		}
		offset += info.Size()
	}
	if offset < 0 || f.reader != nil {
		return 0, f.fail("seek", syscall.EINVAL)
	}
	f.offset, f.appended = offset, false
	return offset, nil
}

func (f *File) findOffset() error {
	if !f.appended {
		return nil
	}
	info, err := f.Stat()
	if err == nil {
		f.offset, f.appended = info.Size(), false
	}
	return err
}

// Stat returns a [vfs.Info].
func (f *File) Stat() (fs.FileInfo, error) {
	answer, err := f.call(request{Op: opFileStat})
	if err != nil {
		return nil, err
	}
	return answer.Infos[0], nil
}

// Close never fails.
func (f *File) Close() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.closed {
		f.client.send(request{Op: opClose, File: f.id})
	}
	f.closed, f.ahead = true, cached{}
	return nil
}
