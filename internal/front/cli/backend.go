package cli

import (
	"context"
	"errors"
	"io"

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
	if closer, ok := cordon.As[io.Closer](a.chosen); ok {
		_ = closer.Close() // what it leaves has a lifetime of its own
	}
}
