package private

import (
	"errors"
	"io"
	"os"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/filelock"
	"github.com/cordon-run/cordon/internal/paths"
)

// OpenTemp makes a workspace's temp folder, and keeps [Clean] away from it until hold is closed.
func OpenTemp(state, workspace string) (temp string, hold io.Closer, err error) {
	dir := folderFor(state, workspace)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", nil, err
	}
	lock, err := os.OpenFile(filepath.Join(dir, lockFile), os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return "", nil, err
	}
	temp = paths.Join(paths.Canonical(dir), "tmp")
	if err = filelock.Share(lock); err == nil && paths.Key(paths.Canonical(temp)) != paths.Key(temp) {
		err = os.Remove(temp) // a command has turned it into a junction
	}
	if err = errors.Join(err, os.MkdirAll(temp, 0o700)); err != nil {
		return "", nil, errors.Join(err, lock.Close())
	}
	return temp, lock, nil
}
