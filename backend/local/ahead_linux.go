package local

import (
	"reflect"
	"slices"
	"sync/atomic"

	"github.com/cordon-run/cordon/internal/mounts"
	"github.com/cordon-run/cordon/internal/private"
	"github.com/cordon-run/cordon/internal/sandboxinit"
)

// An ahead is a boundary that a spare has built from the last run's plan. The
// next run makes its own plan all the same, and takes the boundary only if the two are equal.
type ahead struct {
	plan    sandboxinit.Plan
	folders *private.Folders
	files   mounts.Files
}

func (a *ahead) Close() error { return a.folders.Close() }

// lastWorkspace keeps a program that moves between workspaces from building in vain.
var lastWorkspace atomic.Value

// holdOff counts down the runs after which nothing is built ahead.
var holdOff atomic.Int64

// giveWay is for when another program runs commands in the workspace. Each would otherwise keep undoing the other's work.
func giveWay() {
	holdOff.Store(16)
	sandboxinit.RenewSpare()
}

// buildAhead is for a cell whose sandbox has ended. If it returns true, it has passed on the folders.
func (c *cell) buildAhead() bool {
	if c.watcher == nil || c.shared != nil || c.bare != nil || lastWorkspace.Swap(c.rules.Workspace) != c.rules.Workspace {
		return false
	}
	if holdOff.Add(-1) >= 0 || c.built.Mounts.BindsLater || len(c.layers)+len(c.rules.Copies) > 0 || c.boundary.SkippedOverlay {
		return false
	}
	a := &ahead{plan: c.built, folders: c.folders}
	return sandboxinit.BuildSpare(a.plan, a, func() {
		a.folders.Idle(giveWay)
		a.files = mounts.NoteFiles(a.plan.Mounts.Steps, slices.Concat(a.plan.Landlock.Write, a.plan.Landlock.Sockets))
	})
}

// raise has the first process carry out the plan, unless it has done so ahead.
func (c *cell) raise(streams []int) (b sandboxinit.Boundary, err error) {
	if c.ahead != nil && !reflect.DeepEqual(c.ahead.plan, c.built) {
		err = c.startOver()
	} else if c.ahead == nil {
		err = c.sandbox.Build(c.built)
	}
	if err != nil {
		return b, err
	}
	command := c.command(c.built)
	streams = c.limit(&command, streams)
	if b, err = c.sandbox.Ready(command, streams); c.ahead == nil || err == nil && !b.SkippedOverlay && c.ahead.files.StillShown(b.Root) {
		return b, err
	}
	if err == nil {
		b.Close()
	}
	if err := c.startOver(); err != nil {
		return b, err
	}
	return c.sandbox.Ready(command, streams)
}

// startOver gives up a boundary that was built ahead, in which nothing has run.
func (c *cell) startOver() (err error) {
	_, _ = c.sandbox.Close(), c.ahead.Close()
	c.ahead = nil
	if c.sandbox, err = sandboxinit.SpawnAnew(); err != nil {
		return err
	}
	return c.sandbox.Build(c.built)
}
