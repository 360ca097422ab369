package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

// A hold is a shared lock on a private directory, which keeps it from being removed. The
// lock file says which workspace the directory is for, and its time of change is that of the last use.
type hold struct {
	lock *os.File
	// finish is set for a workspace's directory. See startCheck.
	finish func()
}

// holdWorkspace makes a workspace's directory if it is not there.
func holdWorkspace(state, workspace string) (*hold, error) {
	limit, err := sizeLimit()
	if err != nil {
		return nil, err
	}
	h, err := holdDir(privateDir(state, workspace))
	if err != nil {
		return nil, err
	}
	own := owner{path: workspace, volume: volumeOf(workspace)}
	own.writeTo(h.lock)
	h.finish = startCheck(state, own, limit)
	return h, nil
}

func holdDir(dir string) (*hold, error) {
	lock, err := lockDir(dir, filelock.Share)
	if err != nil {
		return nil, err
	}
	return &hold{lock: lock}, nil
}

// Close lets go of the directory.
func (h *hold) Close() error {
	err := h.lock.Close() // first, so that the collector finds this directory free too
	if h.finish == nil {
		return err
	}
	_ = os.Chtimes(h.lock.Name(), time.Time{}, time.Now()) // it fails if the directory has been removed
	h.finish()
	h.finish = nil
	return err
}

// lockDir makes a directory and its lock file, and returns that once take has locked it.
func lockDir(dir string, take func(*os.File) error) (lock *os.File, err error) {
	// The directory can be removed at any step before it is locked.
	const attempts = 100
	for range attempts {
		err = os.MkdirAll(dir, 0o700)
		if err == nil {
			lock, err = openLock(dir, os.O_CREATE, take)
		}
		if !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrExist) {
			break
		}
	}
	return lock, err
}

// openLock fails with [fs.ErrNotExist] if the file that it has locked is no longer the directory's.
func openLock(dir string, flags int, take func(*os.File) error) (*os.File, error) {
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|flags, 0o600)
	if err != nil {
		return nil, err
	}
	err = take(lock)
	if err == nil && !stillNamed(lock) {
		err = &fs.PathError{Op: "lock", Path: lock.Name(), Err: fs.ErrNotExist}
	}
	if err != nil {
		_ = lock.Close()
		return nil, err
	}
	return lock, nil
}

func stillNamed(file *os.File) bool {
	held, heldErr := file.Stat()
	named, namedErr := os.Stat(file.Name())
	return heldErr == nil && namedErr == nil && os.SameFile(held, named)
}

var errInUse = errors.New("a run is using the folder")

// exclusively is the way to take a lock that no run holds.
func exclusively(lock *os.File) error {
	if !filelock.Try(lock) {
		return errInUse
	}
	return nil
}

// An owner is the workspace of a private directory. It is zero where that is not known.
type owner struct {
	path string
	// volume names the file system that it was on.
	volume string
}

// ownerVersion is the first of the fields in a lock file, each of which ends in a NUL.
const ownerVersion = "1"

// writeTo needs no lock, as every run of the workspace writes the same. A failure only delays the directory's removal.
func (o owner) writeTo(lock *os.File) {
	_, _ = lock.WriteAt(fmt.Appendf(nil, "%s\x00%s\x00%s\x00", ownerVersion, o.volume, o.path), 0)
}

func ownerOf(dir string) owner {
	data, _ := os.ReadFile(filepath.Join(dir, lockFile))
	fields := strings.Split(string(data), "\x00")
	if len(fields) < 4 || fields[0] != ownerVersion || nameFor(fields[2]) != filepath.Base(dir) {
		return owner{}
	}
	return owner{volume: fields[1], path: fields[2]}
}

// Exclude makes new runs in a workspace wait until release is called, if none is going now.
func Exclude(state, workspace string) (release func(), alone bool) {
	lock, err := lockDir(privateDir(state, workspace), exclusively)
	if err != nil {
		return func() {}, false
	}
	return func() { _ = lock.Close() }, true
}
