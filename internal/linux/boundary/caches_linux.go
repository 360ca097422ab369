package boundary

import (
	"os"
	"path/filepath"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/cachemount"
)

// caches is a run's share in the overlays of tool caches, which the workspace's other runs use too.
type caches struct {
	// lease is nil until the init process has been told of the overlays.
	lease *cachemount.Lease
	// early is set if that was before the plan was made.
	early bool
	// stopReleasing cancels releaseCachesAtEnd, or waits for it.
	stopReleasing func()
}

// cacheMounter is the boundary's [access.CacheMounter].
type cacheMounter struct{ *Boundary }

// Provide follows no symlink. An overlay needs a directory to be mounted on, and nothing else does.
func (m cacheMounter) Provide(dir string) {
	if !m.spec.NoNamespaces {
		_ = makeDirs(dir) // or the tool is redirected or denied
	}
}

func makeDirs(dir string) error {
	if paths.Absent(paths.Parent(dir)) {
		if err := makeDirs(paths.Parent(dir)); err != nil {
			return err
		}
	}
	parent, err := paths.OpenDir(paths.Parent(dir))
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	// Under sudo with another's HOME, the directory would be closed to that user.
	var stat unix.Stat_t
	if unix.Fstat(parent, &stat) != nil || int(stat.Uid) != os.Geteuid() {
		return unix.EPERM
	}
	return unix.Mkdirat(parent, filepath.Base(dir), 0o700)
}

func (m cacheMounter) CanLayer(workspace, dir string) bool {
	return m.spec.NoNamespaces || m.openDirs(workspace) == nil && !m.dirs.HasMountBelow(dir)
}

func (m cacheMounter) Expect(workspace, home string, dirs []string) error {
	return m.tier.expectCaches(workspace, home, dirs)
}

// mountCachesEarly has the init process make the overlays while this one searches for secrets.
// It attaches only those that the plan turns out to have.
func (b *Boundary) mountCachesEarly(workspace, home string, dirs []string) error {
	if len(dirs) == 0 {
		return nil
	}
	if err := b.openDirs(workspace); err != nil {
		return err
	}
	var steps []mounts.Step
	for _, dir := range dirs {
		step, err := b.dirs.Overlay(home, dir)
		if err == nil { // or the plan tries again
			steps = append(steps, step)
		}
	}
	b.caches.early = true
	return b.leaseCaches(steps)
}

// mountCaches has the init process make the plan's overlays, unless it has begun on them.
func (b *Boundary) mountCaches() error {
	steps := b.plan.Mounts.Steps
	if !b.caches.early {
		return b.leaseCaches(steps)
	}
	if b.caches.lease.Has(steps) {
		return nil
	}
	// The guess was wrong, and a process takes only one list. Nothing has run in it.
	_ = b.closeSandbox()
	b.caches = caches{}
	var err error
	b.sandbox, err = b.tier.spawn()
	if err != nil {
		return err
	}
	return b.leaseCaches(steps)
}

func (b *Boundary) leaseCaches(steps []mounts.Step) error {
	b.caches.lease = cachemount.Acquire(steps)
	list := b.caches.lease.Caches()
	if len(list) == 0 {
		return nil
	}
	return b.sandbox.MountCaches(list)
}

// offerCaches waits for the init process to attach the overlays, and lets other runs clone them.
func (b *Boundary) offerCaches() error {
	if len(b.caches.lease.Caches()) == 0 {
		return nil
	}
	held, err := b.sandbox.Held()
	if err != nil {
		return err
	}
	if b.caches.early {
		b.dirs.Mounted()
	}
	b.dirs.Attached(held.Overlays)
	b.caches.lease.Offer(held)
	return nil
}

// releaseCachesAtEnd lets go of the caches as soon as the command's processes are gone.
// Unmounting takes a while, which then passes while the result is recorded.
func (b *Boundary) releaseCachesAtEnd() {
	stopping := make(chan struct{})
	var releasing sync.WaitGroup
	releasing.Go(func() {
		select {
		case <-b.sandbox.Done:
			// First, as that process would unmount the overlays one after another.
			gone := b.sandbox.AwaitExit()
			b.caches.lease.Withdraw()
			b.dirs.AwaitMounted()
			b.caches.lease.Release(gone)
		case <-stopping:
		}
	})
	b.caches.stopReleasing = func() {
		close(stopping)
		releasing.Wait()
	}
}

// closeSandboxAndCaches is for a boundary in any state.
func (b *Boundary) closeSandboxAndCaches() (err error) {
	if b.caches.stopReleasing != nil {
		b.caches.stopReleasing()
	}
	if b.dirs != nil {
		b.dirs.AwaitMounted()
		defer b.dirs.EndCacheChanges()
	}
	if b.sandbox == nil {
		return nil
	}
	return b.closeSandbox()
}

// closeSandbox keeps the caches locked until the sandbox no longer has them mounted.
func (b *Boundary) closeSandbox() error {
	b.caches.lease.Withdraw()
	err := b.sandbox.Close()
	b.caches.lease.Release(b.sandbox.AwaitExit())
	return err
}
