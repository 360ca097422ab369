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

// Clean empties the private folders of one workspace, or of all if it is "".
func Clean(state, workspace string) (Cleaned, error) {
	dirs := []string{folderFor(state, workspace)}
	if workspace == "" {
		entries, _ := os.ReadDir(filepath.Join(state, workspacesDir))
		dirs = nil
		for _, entry := range entries {
			dirs = append(dirs, filepath.Join(state, workspacesDir, entry.Name()))
		}
	}
	var cleaned Cleaned
	for _, dir := range dirs {
		if err := cleaned.empty(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return cleaned, err
		}
	}
	return cleaned, nil
}

// empty keeps the lock file, on which another run may be waiting.
func (c *Cleaned) empty(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	lock, err := root.Open(lockFile)
	if err != nil {
		return err
	}
	defer lock.Close()
	if !filelock.Try(lock) {
		c.InUse++
		return nil
	}
	var top []string
	err = fs.WalkDir(root.FS(), ".", func(path string, entry fs.DirEntry, err error) error {
		if err != nil || path == "." || path == lockFile {
			return nil //nolint:nilerr // the removal below names what is in the way
		}
		if filepath.Dir(path) == "." {
			top = append(top, path)
		}
		if entry.IsDir() {
			_ = root.Chmod(path, 0o700) // Go's module cache is read-only
		} else if info, err := entry.Info(); err == nil {
			c.Bytes += info.Size()
		}
		return nil
	})
	for _, name := range top {
		err = errors.Join(err, root.RemoveAll(name))
	}
	c.Workspaces += min(len(top), 1)
	return err
}
