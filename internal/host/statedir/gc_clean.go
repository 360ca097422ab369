package statedir

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

// trashPrefix starts the name of what has been taken out of a workspace's directory and waits beside it for removal.
const trashPrefix = "trash-"

// Cleaned says what Clean did.
type Cleaned struct {
	Workspaces int   `json:"workspaces"`
	Bytes      int64 `json:"bytes"`
	// InUse counts the workspaces that were left alone because of a run in them.
	InUse int `json:"in_use"`
	// SavedRuns is for the caller, if it also drops what runs have saved.
	SavedRuns int `json:"saved_runs,omitempty"`
}

// Clean removes the private directories of one workspace, or of all if it is "". Then
// it also removes the scratch directories that were kept.
func Clean(state, workspace string) (Cleaned, error) {
	var cleaned Cleaned
	dirs := []string{privateDir(state, workspace)}
	if workspace == "" {
		removeScratch(state, true, &cleaned)
		var trash []string
		dirs, trash = listPrivateDirs(state)
		if err := cleaned.remove(trash); err != nil {
			return cleaned, err
		}
	}
	for _, dir := range dirs {
		if err := cleaned.clean(dir); err != nil {
			return cleaned, err
		}
	}
	return cleaned, nil
}

func (c *Cleaned) clean(dir string) error {
	lock, err := openLock(dir, os.O_CREATE, exclusively)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case errors.Is(err, errInUse):
		c.InUse++
		return nil
	case err != nil:
		return err
	}
	trash, err := discardPrivateDir(dir, lock)
	if len(trash) > 0 {
		c.Workspaces++
	}
	return errors.Join(err, c.remove(trash))
}

func (c *Cleaned) remove(trash []string) (err error) {
	for _, path := range trash {
		size, failure := removeTree(path)
		c.Bytes += size
		if !errors.Is(failure, fs.ErrNotExist) { // the collector may be at it too
			err = errors.Join(err, failure)
		}
	}
	return err
}

// discardPrivateDir takes a workspace's directory away, and closes its exclusive lock.
func discardPrivateDir(dir string, lock *os.File) (trash []string, err error) {
	content := slices.DeleteFunc(children(dir), func(path string) bool { return filepath.Base(path) == lockFile })
	trash, err = discard(dir, content)
	filelock.Remove(lock)
	_ = os.Remove(dir) // it stays if a new run has come
	return trash, err
}

// discard moves parts of a workspace's directory out of it. So no run waits
// for their removal, and none finds half a cache if that is cut short.
func discard(dir string, parts []string) (trash []string, err error) {
	for _, part := range parts {
		info, failure := os.Lstat(part)
		if failure != nil {
			continue
		}
		if info.IsDir() {
			_ = os.Chmod(part, 0o700) // moving a directory writes to it, and a command can change the mode of its /tmp
		}
		to := filepath.Join(filepath.Dir(dir), trashPrefix+rand.Text())
		failure = os.Rename(part, to)
		if failure == nil {
			trash = append(trash, to)
		}
		err = errors.Join(err, failure)
	}
	return trash, err
}

// listPrivateDirs returns the workspaces' directories, and the trash that lies among them.
func listPrivateDirs(state string) (dirs, trash []string) {
	top := filepath.Join(state, workspacesDir)
	entries, _ := os.ReadDir(top)
	for _, entry := range entries {
		path := filepath.Join(top, entry.Name())
		if strings.HasPrefix(entry.Name(), trashPrefix) {
			trash = append(trash, path)
		} else if entry.IsDir() {
			dirs = append(dirs, path)
		}
	}
	return dirs, trash
}

func children(dir string) (list []string) {
	entries, _ := os.ReadDir(dir)
	for _, entry := range entries {
		list = append(list, filepath.Join(dir, entry.Name()))
	}
	return list
}

// Forget removes the private directories of a workspace that is gone.
func Forget(state, workspace string) error {
	if err := Remove(privateDir(state, workspace)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
