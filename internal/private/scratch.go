package private

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cordon-run/cordon/internal/filelock"
	"github.com/cordon-run/cordon/internal/paths"
)

const (
	scratchDir = "scratch"
	workDir    = "work"
	keepFile   = "keep"
)

// IsScratch reports whether a workspace is a scratch folder in this state folder.
func IsScratch(state, workspace string) bool {
	return filepath.Base(workspace) == workDir && filepath.Dir(filepath.Dir(workspace)) == filepath.Join(state, scratchDir)
}

// A Scratch is a fresh workspace. It lies in the state folder, where no other
// run can see it.
type Scratch struct {
	Workspace string
	lock      *os.File
}

// NewScratch makes one, and removes those that a killed Cordon left behind.
func NewScratch(state string, keep bool) (*Scratch, error) {
	top := filepath.Join(state, scratchDir)
	if err := os.MkdirAll(top, 0o700); err != nil {
		return nil, err
	}
	Sweep(state)
	// The lock comes first, so that no other process takes the folder for a left one.
	dir := filepath.Join(top, strings.ToLower(rand.Text()[:12]))
	if err := os.Mkdir(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	s := &Scratch{Workspace: paths.Join(dir, workDir), lock: lock}
	if !filelock.Try(lock) {
		err = errors.New(lock.Name() + " cannot be locked")
	} else if keep {
		err = os.WriteFile(filepath.Join(dir, keepFile), nil, 0o600)
	}
	if err == nil {
		err = os.Mkdir(s.Workspace, 0o700)
	}
	if err != nil {
		return nil, errors.Join(err, s.Close(false))
	}
	return s, nil
}

// Close removes the folder's private /tmp and caches, and the folder unless it is kept.
func (s *Scratch) Close(keep bool) error {
	defer s.lock.Close()
	dir := filepath.Dir(s.Workspace)
	if keep {
		dir = folderFor(filepath.Dir(filepath.Dir(dir)), s.Workspace)
	}
	if runtime.GOOS == "windows" { // which removes no file that is open
		_ = s.lock.Close()
	}
	_, err := removeTree(dir)
	return err
}

// Sweep removes the scratch folders and lasting sandboxes' folders that a killed Cordon left behind.
func Sweep(state string) {
	removeScratch(state, false, &Cleaned{})
	Lastings(state)
}

// removeScratch removes the scratch folders that are not in use.
func removeScratch(state string, keptToo bool, cleaned *Cleaned) {
	entries, _ := os.ReadDir(filepath.Join(state, scratchDir))
	for _, entry := range entries {
		dir := filepath.Join(state, scratchDir, entry.Name())
		if _, err := os.Lstat(filepath.Join(dir, keepFile)); err == nil && !keptToo {
			continue
		}
		// One with no workspace yet is being made.
		if _, err := os.Lstat(filepath.Join(dir, workDir)); err != nil || filelock.Held(filepath.Join(dir, lockFile)) {
			cleaned.InUse++
		} else if size, err := removeTree(dir); err == nil {
			cleaned.Workspaces, cleaned.Bytes = cleaned.Workspaces+1, cleaned.Bytes+size
		}
	}
}

// removeTree removes a folder whatever modes a command has left in it, and
// returns the bytes that it held.
func removeTree(dir string) (size int64, err error) {
	root, err := os.OpenRoot(filepath.Dir(dir))
	if err != nil {
		return 0, err
	}
	defer root.Close()
	return RemoveIn(root, filepath.Base(dir))
}

// RemoveIn is [os.Root.RemoveAll] for what a command has left, and returns the bytes that it held.
func RemoveIn(root *os.Root, name string) (size int64, err error) {
	if info, err := root.Lstat(name); err == nil && !info.IsDir() {
		return info.Size(), root.Remove(name)
	}
	_ = fs.WalkDir(root.FS(), name, func(path string, entry fs.DirEntry, _ error) error {
		if entry == nil {
			return nil // the removal names what is in the way
		}
		if entry.IsDir() {
			_ = root.Chmod(path, 0o700) // Go's module cache is read-only
		} else if info, err := entry.Info(); err == nil {
			size += info.Size()
		}
		return nil
	})
	return size, root.RemoveAll(name)
}

// Remove removes a folder that a command has had.
func Remove(dir string) error {
	_, err := removeTree(dir)
	return err
}
