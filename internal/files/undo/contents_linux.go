package undo

import (
	"errors"
	"io"
	"os"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A content says where a file's bytes, or a symlink's target, were saved.
type content struct {
	// flags has flagHasData if they are in the log, flagLinked or flagCopied. With none of these, they are lost.
	flags uint64
	// stat is the file as it was then. It is zero if nothing has needed saving.
	stat       stat
	dataAt     int64
	attributes string
	// why says how they were lost.
	why string
}

func (c *content) wanted() bool { return c.stat.exists() }
func (c *content) lost() bool   { return c.wanted() && c.flags == 0 }

func (f *file) name() string { return strconv.FormatUint(f.id, 10) }

// save keeps a file's content, unless that has been done. goes says that its name is about to be taken from it.
func (s *Saver) save(f *file, path string, now stat, goes bool) {
	if f.content.flags == flagLinked && !goes {
		s.unshare(f) // the call that would have removed it has failed
	}
	if f.content.wanted() || s.stopped {
		return
	}
	f.content.stat = now
	if s.store.size+int64(now.size) > s.Saving.MaxSize {
		s.lose(f, tooLarge(s.Saving, path))
		return
	}
	data, err := s.store.take(f, path, goes)
	if err != nil {
		s.lose(f, unsaved(s.Saving, path, err))
		return
	}
	s.store.size += int64(f.content.stat.size)
	s.logContent(f, data)
}

// lose is no failure yet, as the file may stay as it is.
func (s *Saver) lose(f *file, why string) {
	f.content.flags, f.content.why = 0, why
	s.logContent(f, nil)
}

func (s *Saver) logContent(f *file, data []byte) {
	c := &f.content
	e := entry{kind: logContent, file: f.id, flags: c.flags, before: c.stat, path: c.why, other: c.attributes, data: data}
	c.dataAt = s.store.add(&e)
}

// take returns the data that are to go in the log, if it has not made a file for them.
func (st *store) take(f *file, path string, goes bool) (data []byte, err error) {
	dir, name, err := st.inHostDir(path)
	if err != nil {
		return nil, err
	}
	c := &f.content
	if c.stat.isLink() {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, target)
		c.flags, c.stat.size = flagHasData, uint64(max(n, 0))
		return target[:max(n, 0)], err
	}
	mayLink := goes && st.mayLink(&c.stat)
	if mayLink && !mayBeOpen(&c.stat) && st.link(f, dir, name) {
		return nil, nil
	}
	from, err := openToRead(dir, name, &c.stat)
	if err != nil {
		return nil, err
	}
	defer release(from, &c.stat)
	if mayLink && !hasWriters(from) && st.link(f, dir, name) {
		return nil, nil
	}
	return st.copy(f, from)
}

// mayLink reports whether nothing could change a file by another name, and whether it will be readable.
func (st *store) mayLink(s *stat) bool {
	return s.links == 1 && s.user == ownUser() && !st.unlinkable[s.device]
}

var ownUser = sync.OnceValue(func() uint64 { return uint64(os.Geteuid()) })

// mayBeOpen is false for a file that nobody could have opened for writing, unless they made it so.
func mayBeOpen(s *stat) bool { return s.mode&0o222 != 0 }

// hasWriters asks for a read lease, which the kernel refuses while a file is open or mapped for writing.
// Closing the descriptor ends the lease.
func hasWriters(fd int) bool {
	_, err := unix.FcntlInt(uintptr(fd), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN)
}

func (st *store) link(f *file, dir int, name string) bool {
	if st.open() != nil {
		return false
	}
	if st.linked == nil {
		st.linked, st.unlinkable = map[inode]*file{}, map[uint64]bool{}
	}
	if err := unix.Linkat(dir, name, st.dir, f.name(), 0); err != nil {
		st.unlinkable[f.content.stat.device] = errors.Is(err, unix.EXDEV)
		return false
	}
	f.content.flags = flagLinked
	st.linked[f.content.stat.id()] = f
	return true
}

// copy reads a small file, and copies any other into the directory.
func (st *store) copy(f *file, from int) (data []byte, err error) {
	c := &f.content
	var now unix.Stat_t
	if err := unix.Fstat(from, &now); err != nil {
		return nil, err
	}
	c.stat = statOf(&now)
	if !c.stat.isFile() {
		return nil, unix.EINVAL // it has been replaced
	}
	if size, _ := unix.Flistxattr(from, nil); size > 0 {
		c.attributes = filetree.AttributesAt(from)
	}
	if c.stat.size <= maxSmall {
		data, err = st.readAll(from, int(c.stat.size))
		c.flags, c.stat.size = flagHasData, uint64(len(data))
		return data, err
	}
	if err := st.open(); err != nil {
		return nil, err
	}
	c.flags = flagCopied
	return nil, st.copyToFile(f.name(), from, &now)
}

// readAll returns up to size bytes, which are good until the next call.
func (st *store) readAll(fd, size int) ([]byte, error) {
	if cap(st.buffer) < size {
		st.buffer = make([]byte, max(size, 2*cap(st.buffer)))
	}
	n, err := io.ReadFull(&descriptorReader{fd: fd}, st.buffer[:size])
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		err = nil
	}
	return st.buffer[:n], err
}

// copyToFile replaces whatever has the name, which may be the same file.
func (st *store) copyToFile(name string, from int, source *unix.Stat_t) error {
	const temp = "part"
	fd, err := unix.Openat(st.dir, temp, unix.O_WRONLY|unix.O_CREAT|unix.O_TRUNC|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return err
	}
	to := os.NewFile(uintptr(fd), temp)
	err = errors.Join(copyBlocks(to, from, source.Size), to.Close())
	if err == nil {
		err = unix.Renameat(st.dir, temp, st.dir, name)
	}
	if err != nil {
		_ = unix.Unlinkat(st.dir, temp, 0)
	}
	return err
}

// copyBlocks shares the blocks where the file system can, and leaves holes as they are.
func copyBlocks(to *os.File, from int, size int64) error {
	if unix.IoctlFileClone(int(to.Fd()), from) == nil {
		return to.Truncate(size)
	}
	for at := int64(0); at < size; {
		start, err := unix.Seek(from, at, unix.SEEK_DATA)
		if errors.Is(err, unix.ENXIO) {
			break
		}
		end, holeErr := unix.Seek(from, start, unix.SEEK_HOLE)
		if err != nil || holeErr != nil {
			start, end = at, size
		}
		at = min(end, size)
		if _, err := to.Seek(start, io.SeekStart); err != nil {
			return err
		}
		if _, err := io.Copy(to, io.LimitReader(&descriptorReader{from, start}, at-start)); err != nil {
			return err
		}
	}
	return to.Truncate(size)
}

// A descriptorReader does without an [os.File], which would close the descriptor.
type descriptorReader struct {
	fd int
	at int64
}

func (r *descriptorReader) Read(into []byte) (int, error) {
	n, err := unix.Pread(r.fd, into, r.at)
	if err != nil {
		return 0, err
	}
	if n == 0 {
		return 0, io.EOF
	}
	r.at += int64(n)
	return n, nil
}

// Unshare must come before a removed file is changed through a descriptor. It may be one that is saved as a hard link.
func (s *Saver) Unshare(removed *unix.Stat_t) {
	now := statOf(removed)
	if f := s.store.linked[now.id()]; f != nil {
		s.unshare(f)
		s.flush()
	}
}

// unshare puts a copy in the place of a hard link.
func (s *Saver) unshare(f *file) {
	st := &s.store
	delete(st.linked, f.content.stat.id())
	from, err := openToRead(st.dir, f.name(), &f.content.stat)
	var data []byte
	if err == nil {
		data, err = st.copy(f, from)
		release(from, &f.content.stat)
	}
	if err != nil || f.content.flags != flagCopied {
		_ = unix.Unlinkat(st.dir, f.name(), 0) // nothing will read it
	}
	if err != nil {
		s.lose(f, unsaved(s.Saving, "a removed file", err))
		return
	}
	s.logContent(f, data)
}

// read returns a content that is saved, or fails with [os.ErrNotExist].
func (st *store) read(f *file) ([]byte, error) {
	c := &f.content
	switch {
	case c.flags == 0:
		return nil, os.ErrNotExist
	case c.flags != flagHasData:
		return os.ReadFile(st.record.dir() + "/" + f.name())
	case c.dataAt >= st.written:
		start := c.dataAt - st.written
		if start+int64(c.stat.size) > int64(len(st.pending)) {
			return nil, os.ErrClosed
		}
		return append([]byte{}, st.pending[start:][:c.stat.size]...), nil
	}
	data := make([]byte, c.stat.size)
	_, err := st.log.ReadAt(data, c.dataAt)
	return data, err
}
