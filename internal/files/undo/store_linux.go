package undo

import (
	"os"
	"path/filepath"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A store is one run's directory while it is being written. It is made when it is first needed.
type store struct {
	record *Record
	// lock is nil until then.
	lock, log *os.File
	dir       int
	// pending has the entries that are not written yet, which come after written bytes.
	pending []byte
	written int64
	// size counts the contents that are saved.
	size int64
	// dropped is set once the directory is given up.
	dropped bool

	// linked has the files that are saved as hard links, and unlinkable the devices from which that fails.
	linked     map[inode]*file
	unlinkable map[uint64]bool
	buffer     []byte

	// hostDir is the last directory that a file was saved from, as tools work through one at a time.
	hostDir struct {
		path   string
		fd     int
		opened time.Time
	}

	// active is when the run last changed a name, in Unix nanoseconds.
	active atomic.Uint64
	// closed ends the heartbeat.
	closed atomic.Bool
}

func (st *store) isOpen() bool      { return st.log != nil }
func (st *store) hasContents() bool { return st.size > 0 }

func (st *store) open() error {
	if st.isOpen() {
		return nil
	}
	if st.dropped || st.lock != nil {
		return os.ErrClosed
	}
	var err error
	st.lock, err = st.record.create()
	if err != nil {
		return err
	}
	st.dir, err = unix.Open(st.record.dir(), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	fd, err := unix.Openat(st.dir, logFile, unix.O_RDWR|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, 0o600)
	if err != nil {
		_ = unix.Close(st.dir)
		return err
	}
	st.log = os.NewFile(uintptr(fd), filepath.Join(st.record.dir(), logFile))
	go st.heartbeat(st.log.Name())
	return nil
}

// heartbeatEvery is how often the log gets the present time, which tells when Cordon was killed.
const heartbeatEvery = 250 * time.Millisecond

func (st *store) heartbeat(log string) {
	for {
		// Not a timer, for which the runtime would wake another thread around the broker's calls.
		pause := unix.NsecToTimespec(heartbeatEvery.Nanoseconds())
		_ = unix.Nanosleep(&pause, nil)
		if st.closed.Load() {
			return
		}
		_ = os.Chtimes(log, time.Time{}, time.Now()) // or more counts as changed since
	}
}

// add returns where the entry's data will be in the log.
func (st *store) add(e *entry) (dataAt int64) {
	if st.dropped {
		return 0
	}
	st.pending = e.appendTo(st.pending)
	return st.written + int64(len(st.pending)-len(e.data))
}

func (st *store) flush() error {
	if len(st.pending) == 0 {
		return nil
	}
	if err := st.open(); err != nil {
		return err
	}
	n, err := st.log.Write(st.pending)
	st.written, st.pending = st.written+int64(n), st.pending[:0]
	return err
}

// inHostDir returns a descriptor for a file's directory, which is good until the next call, and its name there.
func (st *store) inHostDir(path string) (dir int, name string, err error) {
	// So long can it go unnoticed that the directory was moved from outside the sandbox.
	const ttl = 10 * time.Millisecond
	parent, name := splitPath(path)
	if st.hostDir.path == parent && time.Since(st.hostDir.opened) < ttl {
		return st.hostDir.fd, name, nil
	}
	st.forgetDir()
	dir, err = paths.OpenDir(parent)
	if err == nil {
		st.hostDir.path, st.hostDir.fd, st.hostDir.opened = parent, dir, time.Now()
	}
	return dir, name, err
}

func (st *store) forgetDir() {
	if st.hostDir.path != "" {
		_ = unix.Close(st.hostDir.fd)
		st.hostDir.path = ""
	}
}

func (st *store) close() {
	st.forgetDir()
	if st.isOpen() {
		st.closed.Store(true)
		_ = unix.Close(st.dir)
		_ = st.log.Close() // each write has been checked
	}
	_ = st.lock.Close() // it may be nil
	st.log, st.lock, st.pending, st.linked, st.dropped = nil, nil, nil, nil, true
}

// drop removes the directory.
func (st *store) drop() {
	made := st.lock != nil
	st.close()
	if made {
		_ = statedir.Remove(st.record.dir()) // or it is evicted
	}
}
