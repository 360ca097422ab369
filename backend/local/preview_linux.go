package local

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// PrepareLayered is Prepare for a preview.
func (b *backend) PrepareLayered(ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step) (cordon.Prepared, error) {
	return b.prepare(ctx, cmd, policy, layers, policy.Sandbox == "" && b.knownBare())
}

func (c *cell) layerPaths() (list []string) {
	for _, layer := range c.layers {
		list = append(list, layer.Target)
	}
	return list
}

func (c *cell) overlaid() bool { return len(c.layers) > 0 && c.layers[0].Kind == mounts.Overlay }
