package local

import (
	"slices"

	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/cachemount"
	"github.com/cordon-run/cordon/internal/mounts"
	"github.com/cordon-run/cordon/internal/private"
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

// shareTempCaches gives a run in a lasting sandbox the caches that the workspace keeps in its private /tmp, for
// tools that have none on the host. The sandbox's own /tmp gets only a link, so a command can still empty it.
func (c *cell) shareTempCaches() error {
	steps := c.built.Mounts.Steps
	ownTemp := slices.ContainsFunc(steps, func(step mounts.Step) bool { return step.Source == c.temp.Temp })
	ownShm := slices.ContainsFunc(steps, func(step mounts.Step) bool { return step.Kind == mounts.SharedMemory })
	if c.shared == nil || !ownTemp || !ownShm {
		return nil
	}
	source, err := c.folders.TempCaches()
	if err != nil {
		return err
	}
	bind := mounts.Step{Source: source, Target: "/dev/shm/" + private.TempCachesName, Writable: true, Placeholder: true}
	link := mounts.Step{
		Kind: mounts.Link, Source: bind.Target, Target: access.TempDir + "/" + private.TempCachesName, Placeholder: true,
	}
	c.built.Mounts.Steps = slices.Concat(steps, []mounts.Step{bind, link})
	return c.reserve(link)
}
