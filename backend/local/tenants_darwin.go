package local

import (
	"context"

	"github.com/cordon-run/cordon"
)

// Prepare always closes /tmp, as macOS cannot put another in its place.
func (b tenantBackend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	cmd, policy = withoutHostTemp(cmd, policy)
	return b.backend.Prepare(ctx, cmd, policy)
}
