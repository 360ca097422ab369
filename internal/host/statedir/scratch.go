package statedir

import (
	"crypto/rand"
	"errors"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/base/paths"
)

const (
	scratchDir = paths.StateScratch
	workDir    = paths.StateScratchWork
	keepFile   = "keep"
)

// IsScratch reports whether a workspace is a scratch directory in this state directory.
func IsScratch(state, workspace string) bool { return paths.IsScratchWorkspace(state, workspace) }

// A Scratch is a fresh workspace. It lies in the state directory, where no other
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
	// The lock comes first, so that no other process takes the directory for a left one.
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

// Close removes the directory's private /tmp and caches, and the directory unless it is kept.
func (s *Scratch) Close(keep bool) error {
	defer s.lock.Close()
	dir := filepath.Dir(s.Workspace)
	if keep {
		dir = privateDir(filepath.Dir(filepath.Dir(dir)), s.Workspace)
	}
	if runtime.GOOS == "windows" { // which removes no file that is open
		_ = s.lock.Close()
	}
	_, err := removeTree(dir)
	return err
}

// Sweep removes the scratch directories and lasting sandboxes' directories that a killed Cordon left behind.
func Sweep(state string) {
	removeScratch(state, false, &Cleaned{})
	Lastings(state)
}

// removeScratch removes the scratch directories that are not in use.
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
			continue
		}
		if size, err := removeTree(dir); err == nil {
			cleaned.Workspaces++
			cleaned.Bytes += size
		}
	}
}
