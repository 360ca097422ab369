package statedir

import (
	"errors"
	"os"
)

// Folders are one run's hold on the private directories of its workspace.
type Folders struct {
	// Temp is the directory that the run gets as TMPDIR.
	Temp string

	hold *hold
}

// Open makes the directories if they are not there, and keeps [Clean] away from them.
func Open(state, workspace string) (*Folders, error) {
	h, err := holdWorkspace(state, workspace)
	if err != nil {
		return nil, err
	}
	f := &Folders{Temp: privateDir(state, workspace) + "/tmp", hold: h}
	err = errors.Join(os.MkdirAll(f.Temp, 0o700), os.Chmod(f.Temp, 0o700)) // a command can change the mode
	if err != nil {
		return nil, errors.Join(err, h.Close())
	}
	return f, nil
}

// Close lets go of the directories.
func (f *Folders) Close() error { return f.hold.Close() }
