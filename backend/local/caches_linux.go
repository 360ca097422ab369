package local

import (
	"github.com/cordon-run/cordon/internal/cachemount"
	"github.com/cordon-run/cordon/internal/sandboxinit"
)

// buildWithCaches starts the first process on a plan, with the overlays that the workspace's
// other runs use. Pass the lease to closeWithCaches even if it fails.
func buildWithCaches(sandbox *sandboxinit.Sandbox, plan sandboxinit.Plan) (*cachemount.Lease, error) {
	lease := cachemount.Acquire(plan.Mounts.Steps)
	plan.Mounts.Caches = lease.Caches()
	err := sandbox.Build(plan)
	if err != nil || len(plan.Mounts.Caches) == 0 {
		return lease, err
	}
	held, err := sandbox.Held()
	if err != nil {
		return lease, err
	}
	lease.Offer(held)
	return lease, nil
}

// closeWithCaches keeps the caches locked until the sandbox no longer has them mounted.
func closeWithCaches(sandbox *sandboxinit.Sandbox, lease *cachemount.Lease) error {
	lease.Withdraw()
	err := sandbox.Close()
	lease.Release(sandbox.Gone())
	return err
}
