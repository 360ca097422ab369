package statedir

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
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
	// A boundary that is being built ahead makes a few files for each overlay.
	for range 8 {
		if size, err = RemoveIn(root, filepath.Base(dir)); !errors.Is(err, syscall.ENOTEMPTY) {
			break
		}
	}
	return size, err
}

// RemoveIn is [os.Root.RemoveAll] for what a command has left, and returns the bytes that it held.
func RemoveIn(root *os.Root, name string) (size int64, err error) {
	return openUp(root, name), root.RemoveAll(name)
}

// openUp lets the owner empty every folder, as Go's module cache does not, and adds up the files.
// It does without io/fs, which takes no name that is not UTF-8. The removal names what is in the way.
func openUp(root *os.Root, name string) (size int64) {
	info, err := root.Lstat(name)
	if err != nil {
		return 0
	} else if !info.IsDir() {
		return info.Size()
	}
	_ = root.Chmod(name, 0o700)
	inner, err := root.OpenRoot(name + "/.") // which does not wait for a pipe
	if err != nil {
		return 0
	}
	defer inner.Close()
	dir, err := inner.Open(".")
	if err != nil {
		return 0
	}
	names, _ := dir.Readdirnames(-1)
	_ = dir.Close()
	for _, name := range names {
		size += openUp(inner, name)
	}
	return size
}

// Remove removes a folder that a command has had.
func Remove(dir string) error {
	_, err := removeTree(dir)
	return err
}
