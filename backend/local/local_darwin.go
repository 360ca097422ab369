package local

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/darwin/seatbeltrun"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
)

// Never from PATH, where a command may have put its own.
var macOS = seatbeltrun.Host{Exec: hostcheck.SandboxExec, Log: "/usr/bin/log"}

func (b *backend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	return macOS.Prepare(ctx, b.state, cmd, policy)
}
