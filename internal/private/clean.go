package private

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/filelock"
)

// Cleaned says what Clean did.
type Cleaned struct {
	Workspaces int   `json:"workspaces"`
	Bytes      int64 `json:"bytes"`
	// InUse counts the workspaces that were left alone because of a run in them.
	InUse int `json:"in_use"`
}

// Clean empties the private folders of one workspace, or of all if it is "". Then
// it also removes the scratch folders that were kept.
func Clean(state, workspace string) (Cleaned, error) {
	var cleaned Cleaned
	dirs := []string{folderFor(state, workspace)}
	if workspace == "" {
		removeScratch(state, true, &cleaned)
		entries, _ := os.ReadDir(filepath.Join(state, workspacesDir))
		dirs = nil
		for _, entry := range entries {
			dirs = append(dirs, filepath.Join(state, workspacesDir, entry.Name()))
		}
	}
	for _, dir := range dirs {
		if err := cleaned.empty(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return cleaned, err
		}
	}
	return cleaned, nil
}

// empty keeps the lock file, on which another run may be waiting.
func (c *Cleaned) empty(dir string) error {
	lock, err := os.Open(filepath.Join(dir, lockFile))
	if err != nil {
		return err
	}
	defer lock.Close()
	if !filelock.Try(lock) {
		c.InUse++
		return nil
	}
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		if entry.Name() != lockFile {
			size, failure := removeTree(filepath.Join(dir, entry.Name()))
			c.Bytes, err = c.Bytes+size, errors.Join(err, failure)
		}
	}
	if len(entries) > 1 {
		c.Workspaces++
	}
	return err
}

// Forget removes the private folders of a workspace that is gone.
func Forget(state, workspace string) error {
	if err := Remove(folderFor(state, workspace)); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
