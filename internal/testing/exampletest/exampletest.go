// Package exampletest lets Example functions, which have no testing.T, run as a user's program would.
package exampletest

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
)

// Main runs a package's tests in the empty workspace of a throw-away home directory, so that
// no example reads the real config or writes to the real state directory.
func Main(m *testing.M) int {
	home, err := os.MkdirTemp("/var/tmp", "cordon-test-") // a sandbox would not see /tmp
	if err == nil {
		defer os.RemoveAll(home)
		err = enter(home)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	return m.Run()
}

func enter(home string) error {
	for _, name := range []string{"CORDON_HOME", "CORDON_CONFIG", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME"} {
		if err := os.Unsetenv(name); err != nil {
			return err
		}
	}
	workspace := filepath.Join(home, "project")
	return errors.Join(os.Setenv("HOME", home), os.Mkdir(workspace, 0o755), os.Chdir(workspace))
}
