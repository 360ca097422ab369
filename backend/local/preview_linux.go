package local

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// PrepareLayered is Prepare for a preview.
func (b *backend) PrepareLayered(
	ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step,
) (cordon.Prepared, error) {
	spec := b.specFor(cmd, policy)
	spec.Layers = layers
	return b.prepare(ctx, spec)
}
