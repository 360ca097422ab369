package local

import (
	"slices"
	"sync"

	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/cachemount"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// buildWithCaches starts the first process on a plan, with the overlays that the workspace's
// other runs use. Pass the lease to closeWithCaches even if it fails.
func buildWithCaches(sandbox *initproc.Sandbox, plan initproc.Plan) (*cachemount.Lease, error) {
	lease, err := mountCaches(sandbox, plan.Mounts.Steps)
	if err != nil {
		return lease, err
	}
	if err := sandbox.Build(plan); err != nil {
		return lease, err
	}
	return lease, offerCaches(sandbox, lease, func() {})
}

func mountCaches(sandbox *initproc.Sandbox, steps []mounts.Step) (*cachemount.Lease, error) {
	lease := cachemount.Acquire(steps)
	caches := lease.Caches()
	if len(caches) == 0 {
		return lease, nil
	}
	return lease, sandbox.MountCaches(caches)
}

// offerCaches waits for the first process to attach the overlays. made is for [initproc.Sandbox.Held].
func offerCaches(sandbox *initproc.Sandbox, lease *cachemount.Lease, made func()) error {
	if len(lease.Caches()) == 0 {
		return nil
	}
	held, err := sandbox.Held(made)
	if err != nil {
		return err
	}
	lease.Offer(held)
	return nil
}

// mountCachesEarly has the first process make the overlays while this one searches for secrets.
// It attaches only those that the plan turns out to have.
func (c *cell) mountCachesEarly(workspace, home string, dirs []string) error {
	plain := c.shared == nil && c.bare == nil && c.ahead == nil
	if !plain || len(dirs) == 0 {
		return nil
	}
	if err := c.openFolders(workspace); err != nil {
		return err
	}
	var steps []mounts.Step
	for _, dir := range dirs {
		step, err := c.folders.Overlay(home, dir)
		if err == nil { // or the plan tries again
			steps = append(steps, step)
		}
	}
	var err error
	c.caches, err = mountCaches(c.sandbox, steps)
	return err
}

// closeWithCaches keeps the caches locked until the sandbox no longer has them mounted.
func closeWithCaches(sandbox *initproc.Sandbox, lease *cachemount.Lease) error {
	lease.Withdraw()
	err := sandbox.Close()
	lease.Release(sandbox.AwaitExit())
	return err
}

// releaseCachesAtEnd lets go of the caches as soon as the command's processes are gone. Unmounting takes
// a while, which then passes while the result is recorded. stop cancels that, or waits for it.
func (c *cell) releaseCachesAtEnd() (stop func()) {
	stopping := make(chan struct{})
	var releasing sync.WaitGroup
	releasing.Go(func() {
		select {
		case <-c.sandbox.Done:
			// First, as that process would unmount the overlays one after another.
			gone := c.sandbox.AwaitExit()
			c.caches.Withdraw()
			c.folders.AwaitMounted()
			c.caches.Release(gone)
		case <-stopping:
		}
	})
	return func() {
		close(stopping)
		releasing.Wait()
	}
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
	bind := mounts.Step{Source: source, Target: "/dev/shm/" + statedir.TempCachesName, Writable: true, Placeholder: true}
	link := mounts.Step{
		Kind: mounts.Link, Source: bind.Target, Target: access.TempDir + "/" + statedir.TempCachesName, Placeholder: true,
	}
	c.built.Mounts.Steps = slices.Concat(steps, []mounts.Step{bind, link})
	return c.reserve(link)
}
