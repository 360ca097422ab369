package statedir

import (
	"errors"
	"io"
	"os"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// OpenTemp makes a workspace's temp directory, and keeps [Clean] away from it until hold is closed.
func OpenTemp(state, workspace string) (temp string, hold io.Closer, err error) {
	hold, err = holdWorkspace(state, workspace)
	if err != nil {
		return "", nil, err
	}
	temp = paths.Join(paths.Canonical(privateDir(state, workspace)), "tmp")
	if paths.Key(paths.Canonical(temp)) != paths.Key(temp) {
		err = os.Remove(temp) // a command has turned it into a junction
	}
	err = errors.Join(err, os.MkdirAll(temp, 0o700))
	if err != nil {
		return "", nil, errors.Join(err, hold.Close())
	}
	return temp, hold, nil
}
