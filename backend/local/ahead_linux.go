package local

import (
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/cachemount"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// An ahead is a boundary that a spare has built from the last run's plan. The
// next run makes its own plan all the same, and takes the boundary only if the two are equal.
type ahead struct {
	plan    initproc.Plan
	folders *statedir.Folders
	files   mounts.Files
	caches  *cachemount.Lease
}

func (a *ahead) prepare() {
	a.folders.Idle()
	a.files = mounts.NoteFiles(a.plan.Mounts.Steps, slices.Concat(a.plan.Landlock.Write, a.plan.Landlock.Sockets))
}

func (a *ahead) build(sandbox *initproc.Sandbox) (err error) {
	a.caches, err = buildWithCaches(sandbox, a.plan)
	return err
}

// Discard has no failure to report, as nothing ran.
func (a *ahead) Discard(sandbox *initproc.Sandbox) {
	if sandbox != nil {
		_ = closeWithCaches(sandbox, a.caches)
	}
	_ = a.folders.Close()
}

// lastWorkspace keeps a program that moves between workspaces from building in vain.
var lastWorkspace atomic.Value

// buildAhead is for a cell whose sandbox has ended. If it returns true, it has passed on the folders.
func (c *cell) buildAhead() bool {
	if c.watcher == nil || c.shared != nil || c.bare != nil {
		return false
	}
	previous := lastWorkspace.Swap(c.rules.Workspace)
	if previous != c.rules.Workspace || c.boundary.SkippedOverlay {
		return false
	}
	if c.built.Mounts.BindsLater || len(c.layers)+len(c.rules.Copies) > 0 {
		return false
	}
	a := &ahead{plan: c.built, folders: c.folders}
	return initproc.BuildSpare(a, a.prepare, a.build)
}

// raise has the first process carry out the plan, unless it has done so ahead.
func (c *cell) raise(streams []int) (initproc.Boundary, error) {
	early := c.ahead == nil && c.caches != nil && c.caches.Has(c.built.Mounts.Steps)
	var err error
	if early {
		err = c.sandbox.Build(c.built)
	} else {
		err = c.buildUnlessAhead()
	}
	if err != nil {
		return initproc.Boundary{}, err
	}
	command := c.command(c.built)
	streams = c.limit(&command, streams)
	if early {
		if err := offerCaches(c.sandbox, c.caches, c.folders.Mounted); err != nil {
			return initproc.Boundary{}, err
		}
	}
	b, err := c.sandbox.Ready(command, streams)
	if c.ahead == nil {
		return b, err
	}
	if err == nil && !b.SkippedOverlay && c.ahead.files.StillShown(b.Root) {
		return b, nil
	}
	if err == nil {
		b.Close()
	}
	if err := c.startOver(); err != nil {
		return b, err
	}
	return c.sandbox.Ready(command, streams)
}

func (c *cell) buildUnlessAhead() (err error) {
	if c.ahead == nil && c.caches == nil {
		c.caches, err = buildWithCaches(c.sandbox, c.built)
		return err
	}
	// Other runs may have looked for files in its caches that the host has got since.
	if c.ahead != nil && reflect.DeepEqual(c.ahead.plan, c.built) && c.caches.Refresh() == nil {
		return nil
	}
	return c.startOver()
}

// startOver gives up a boundary that was begun on a wrong guess, in which nothing has run.
func (c *cell) startOver() (err error) {
	if c.ahead != nil {
		c.ahead.Discard(c.sandbox)
	} else {
		_ = closeWithCaches(c.sandbox, c.caches) // as in Discard
	}
	c.ahead, c.caches = nil, nil
	c.sandbox, err = initproc.SpawnAnew()
	if err != nil {
		return err
	}
	c.caches, err = buildWithCaches(c.sandbox, c.built)
	return err
}
