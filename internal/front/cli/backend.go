package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// An unusable backend gives the reason for whatever it is asked.
type unusable struct{ reason error }

func (u unusable) Prepare(context.Context, cordon.Command, cordon.Policy) (cordon.Prepared, error) {
	return nil, u.reason
}

func (u unusable) HasInterpreter(context.Context, string) (bool, error) { return false, u.reason }

// backend returns the one that c chooses. Any but the local one is made once, and lasts as long as this process.
func (a *app) backend(c *config.Config) cordon.Backend {
	if c == nil || c.Backends.Name == "local" {
		return local.New(trail.DefaultDir())
	}
	if a.full.Backend == nil {
		return unusable{errors.New("the " + c.Backends.Name + " backend is not in this binary")}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.chosen == nil {
		var err error
		a.chosen, err = a.full.Backend(trail.DefaultDir(), c.Backends)
		if err != nil {
			a.chosen = unusable{err}
		}
	}
	return a.chosen
}

func (a *app) closeBackend() {
	dropSpare()
	if closer, ok := a.chosen.(io.Closer); ok {
		_ = closer.Close() // what it leaves has a lifetime of its own
	}
}

// needsFull reports whether the command line will run something on a backend that this binary lacks.
func (a *app) needsFull(backend string) bool {
	return a.full.Backend == nil && a.command != nil &&
		slices.Contains([]string{"run", "elevate", "replay", "doctor"}, a.command.Name()) &&
		slices.Contains(config.BackendNames[1:], backend)
}

// handOverAfter is handOver once policy files have been read. The second binary would find a pipe empty.
func (a *app) handOverAfter(cmd *cobra.Command, c *config.Config) error {
	for _, file := range c.Files {
		if info, err := os.Stat(file.Path); err != nil || !info.Mode().IsRegular() {
			return usage(cmd,
				"the policy %s cannot be read twice; name the backend with --backend, or use a regular file", file.Path)
		}
	}
	return a.handOver(cmd)
}
