package local

import (
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/boundary"
)

// PrepareAgent is Prepare for a whole agent, in no lasting sandbox. It also returns the boundary.
func (b *backend) PrepareAgent(
	ctx context.Context, cmd cordon.Command, policy cordon.Policy, agent *boundary.Agent,
) (cordon.Prepared, *boundary.Boundary, error) {
	policy.Sandbox = ""
	spec := b.specFor(cmd, policy)
	spec.Agent = agent
	prepared, err := b.prepare(ctx, spec)
	if err != nil {
		return nil, nil, err
	}
	r := prepared.(*run)
	r.survivesSignals = true
	return r, r.inside.(*boundary.Boundary), nil
}
