package statedir

import (
	"errors"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
)

const lastingDir = "sandboxes"

// ErrTaken means that a sandbox of that name is running.
var ErrTaken = errors.New("the name is taken")

// A Lasting is the directory of a lasting sandbox, held by the process that keeps it.
type Lasting struct {
	dir  string
	lock *os.File
	// kept has the files that outlast the process. It is dir unless the sandbox is resumable.
	kept string
	// temp is what TempIn has last returned.
	temp string
}

// LastingDir returns where the directory is. The name must be a plain one.
func LastingDir(state, name string) string { return filepath.Join(state, lastingDir, name) }

// inTurn keeps others from making or removing such a directory.
func inTurn(dir string, change func() error) error {
	top, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer top.Close()
	if err := filelock.Wait(top); err != nil {
		return err
	}
	return change()
}

func removeIfLeft(dir string) error {
	if filelock.Held(filepath.Join(dir, lockFile)) {
		return ErrTaken
	}
	return removeWithTemp(dir)
}

// NewLasting makes an empty one, or fails with [ErrTaken].
func NewLasting(state, name string) (*Lasting, error) {
	l := &Lasting{dir: LastingDir(state, name), kept: LastingDir(state, name)}
	if err := os.MkdirAll(filepath.Dir(l.dir), 0o700); err != nil {
		return nil, err
	}
	return l, inTurn(l.dir, func() (err error) {
		if err := removeIfLeft(l.dir); err != nil {
			return err
		}
		if err := os.Mkdir(l.dir, 0o700); err != nil {
			return err
		}
		l.lock, err = os.OpenFile(filepath.Join(l.dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
		if err != nil {
			return err
		}
		return filelock.Wait(l.lock)
	})
}

// Close removes it.
func (l *Lasting) Close() error {
	defer l.lock.Close()
	if l.temp != "" && paths.Absent(l.kept) && isSandboxTemp(l.temp) {
		discardTemp(l.temp) // the state was deleted, so nothing else knows of it
	}
	return inTurn(l.dir, func() error { return removeWithTemp(l.dir) })
}

// Lastings returns the names of the directories that are held, and removes the others.
func Lastings(state string) (names []string) {
	entries, _ := os.ReadDir(filepath.Join(state, lastingDir))
	for _, entry := range entries {
		dir := LastingDir(state, entry.Name())
		if heldOrRemove(dir) {
			names = append(names, entry.Name())
		}
	}
	return names
}

func heldOrRemove(dir string) (held bool) {
	if filelock.Held(filepath.Join(dir, lockFile)) {
		return true
	}
	// It may be being made, and be held once that has ended.
	err := inTurn(dir, func() error { return removeIfLeft(dir) })
	return errors.Is(err, ErrTaken)
}
