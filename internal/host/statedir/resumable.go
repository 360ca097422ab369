package statedir

import (
	"os"
	"path/filepath"
)

const resumableDir = "resumable"

// ResumableID returns what tells a workspace's sandbox from those of the same name in others.
func ResumableID(workspace, name string) string { return name + "@" + nameFor(workspace)[:12] }

// ResumableDir returns where a resumable sandbox keeps what outlasts its daemon. The ID must be a plain name.
func ResumableDir(state, id string) string { return filepath.Join(state, resumableDir, id) }

// ResumableIDs lists those directories.
func ResumableIDs(state string) (ids []string) {
	entries, _ := os.ReadDir(filepath.Join(state, resumableDir)) // it need not exist yet
	for _, entry := range entries {
		ids = append(ids, entry.Name())
	}
	return ids
}

// ChangeResumables keeps others from starting or removing a resumable sandbox during change.
func ChangeResumables(state string, change func() error) error {
	dir := ResumableDir(state, "any")
	if err := os.MkdirAll(filepath.Dir(dir), 0o700); err != nil {
		return err
	}
	return inTurn(dir, change)
}

// RemoveResumable removes the directory of one that is not running.
func RemoveResumable(state, id string) error { return removeWithTemp(ResumableDir(state, id)) }

// KeepIn has the sandbox's /tmp in a directory that Close leaves.
func (l *Lasting) KeepIn(dir string) { l.kept = dir }
