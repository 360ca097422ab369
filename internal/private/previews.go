package private

import (
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/filelock"
)

// PreviewsDir returns where a tenant's previews are kept.
func PreviewsDir(state, tenant string) string {
	return filepath.Join(state, "previews", nameFor(tenant))
}

// Exclude makes new runs in a workspace wait until release is called, if none is going now.
func Exclude(state, workspace string) (release func(), alone bool) {
	dir := folderFor(state, workspace)
	_ = os.MkdirAll(dir, 0o700) // the next call fails too
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return func() {}, false
	}
	return func() { _ = lock.Close() }, filelock.Try(lock)
}
