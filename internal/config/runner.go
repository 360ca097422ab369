package config

import (
	"cmp"
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

// The command line and package setup both get from a config to a runner through this file.

// TrustedIn returns a [Sources.Trusted] that asks the trail. It calls open only if a workspace has a file.
func TrustedIn(ctx context.Context, open func() *trail.Trail) func(path string, content []byte) (bool, error) {
	return func(path string, content []byte) (bool, error) {
		t := open()
		trusted, err := isTrusted(ctx, t, path, content)
		if err != nil {
			return false, cordon.GateAudit.Refuse(t.Hint(err), "cannot tell whether %s is trusted: %v", path, err)
		}
		return trusted, nil
	}
}

// TrailOptions returns the settings under [audit].
func (c *Config) TrailOptions() trail.Options {
	return trail.Options{
		OutputPerStream: cmp.Or(c.OutputPerStream, -1), // zero keeps none in a file, and means the default to a trail
		OutputTotal:     c.OutputTotal,
		MaxSize:         c.AuditMaxSize,
	}
}

// Runner returns a runner with the config's settings. Open t with [Config.TrailOptions].
func (c *Config) Runner(backend cordon.Backend, t *trail.Trail, approver runner.Approver) *runner.Runner {
	return &runner.Runner{
		Backend:         backend,
		Store:           (*store.Store)(t),
		Approver:        approver,
		Levels:          c.Levels,
		Scripts:         c.Scripts,
		ApprovalTimeout: c.ApprovalTimeout,
		Expiry:          c.Expiry,
		PreviewLimits:   c.PreviewLimits,
		UndoLimits:      c.UndoLimits,
	}
}
