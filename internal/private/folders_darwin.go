package private

import (
	"errors"
	"os"

	"github.com/cordon-run/cordon/internal/filelock"
)

// Folders are one run's hold on the private folders of its workspace.
type Folders struct {
	// Temp is the folder that the run gets as TMPDIR.
	Temp string

	lock *os.File
}

// Open makes the folders if they are not there, and keeps [Clean] away from them.
func Open(state, workspace string) (*Folders, error) {
	dir := folderFor(state, workspace)
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	lock, err := os.OpenFile(dir+"/"+lockFile, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	f := &Folders{Temp: dir + "/tmp", lock: lock}
	if err = filelock.Share(lock); err == nil {
		err = errors.Join(os.MkdirAll(f.Temp, 0o700), os.Chmod(f.Temp, 0o700)) // a command can change the mode
	}
	if err != nil {
		return nil, errors.Join(err, lock.Close())
	}
	return f, nil
}

// Close lets go of the folders.
func (f *Folders) Close() error { return f.lock.Close() }
