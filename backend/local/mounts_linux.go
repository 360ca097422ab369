package local

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// mountSteps returns a mount for each place where the verdict changes.
func (c *cell) mountSteps() ([]mounts.Step, error) {
	var steps []mounts.Step
	pinned := map[string]bool{}
	for _, node := range c.rules.Nodes[1:] {
		if node.Store == access.Host && c.absent(node) {
			continue
		}
		if content, masked := c.rules.Masked(node.Path); masked {
			source, err := c.folders.Constant(string(content))
			if err != nil {
				return nil, fmt.Errorf("write the masked copy of %s: %w", node.Path, err)
			}
			steps = append(steps, mounts.Step{Target: node.Path, Source: source})
		} else if step, needed := c.stepFor(node); needed {
			steps = append(steps, step)
		}
		// Or the command could rename a folder above the mount, and make a new one.
		for dir := paths.Parent(node.Path); node.Guarded() && c.rules.Root(dir) != dir && !pinned[dir]; dir = paths.Parent(dir) {
			pinned[dir], steps = true, append(steps, mounts.Step{Kind: mounts.Pin, Target: dir, Writable: true})
		}
	}
	// Or the command could move the real workspace by a folder above it.
	for _, layer := range c.layers {
		for dir := paths.Parent(layer.Target); c.rules.At(dir).WritesHost() && c.rules.Root(dir) != dir && !pinned[dir]; dir = paths.Parent(dir) {
			pinned[dir], steps = true, append(steps, mounts.Step{Kind: mounts.Pin, Target: dir, Writable: true})
		}
	}
	for _, link := range c.rules.Links {
		if !c.rules.At(paths.Parent(link.Path)).ShowsHost() {
			steps = append(steps, mounts.Step{Kind: mounts.Link, Target: link.Path, Source: link.Target, Placeholder: true})
		}
	}
	slices.SortStableFunc(steps, func(a, b mounts.Step) int { return strings.Compare(a.Target, b.Target) })
	for _, step := range steps {
		if err := c.reserve(step); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// absent spares most hidden and protected places a second look. One that is made in between is covered like any that comes later.
func (c *cell) absent(node access.Node) bool {
	if c.watcher != nil || node.Write {
		return paths.Absent(node.Path)
	}
	if c.rules.FoundAbsent(node.Path) {
		return true
	}
	// A cover is left out if its place has gone since.
	if !node.Read && c.rules.FoundPresent(node.Path) {
		return false
	}
	return paths.Absent(node.Path)
}

func (c *cell) stepFor(node access.Node) (step mounts.Step, needed bool) {
	step = mounts.Step{Target: node.Path, Source: node.Path, Writable: node.Write, Placeholder: !node.Outer.ShowsHost()}
	switch {
	case !node.Read:
		step.Kind = mounts.Hide
		if node.Outer.Write || paths.Within(node.Path, c.rules.Home) {
			return step, node.Outer.ShowsHost()
		}
		return step, node.Outer.ShowsHost() && !closedAnyway(node.Path)
	case node.Store == access.Host:
		return step, step.Placeholder || node.Write != node.Outer.Write || node.Outer.Store != access.Host
	case c.rules.Copies[node.Path] != "":
		step.Source = c.rules.Copies[node.Path]
	case node.Store == access.Cache:
		overlay, err := c.folders.Overlay(c.rules.Home, node.Path)
		if err != nil && !slices.Contains(c.missing, cordon.GuaranteeHostCaches) {
			c.missing = append(c.missing, cordon.GuaranteeHostCaches)
		}
		return overlay, err == nil
	case node.Path == access.WorkspaceAlias && !node.Write:
		return step, false // it is one of the links
	case node.Path == "/proc":
		step.Kind = mounts.Proc
	case node.Path == "/dev":
		step.Kind = mounts.Devices
	case node.Path == "/dev/shm":
		step.Kind = mounts.SharedMemory
	default:
		step.Source = c.temp.Temp
	}
	return step, true
}

// closedAnyway reports whether a place such as /etc/shadow is another user's, and gives this one no access.
// It is among the covers all the same, in case that changes.
func closedAnyway(path string) bool {
	var stat unix.Stat_t
	closed := func(mode uint32) bool {
		return errors.Is(unix.Faccessat2(unix.AT_FDCWD, path, mode, unix.AT_EACCESS), unix.EACCES)
	}
	return os.Geteuid() != 0 && unix.Lstat(path, &stat) == nil && int(stat.Uid) != os.Geteuid() && stat.Mode&0o007 == 0 && closed(unix.R_OK) && closed(unix.W_OK) && closed(unix.X_OK)
}

// reserve makes room for a mount point in the private temp folder, which
// earlier commands have had their way with.
func (c *cell) reserve(step mounts.Step) error {
	name, inTemp := strings.CutPrefix(step.Target, access.TempDir+"/")
	if !inTemp || !step.Placeholder || c.rules.Root(paths.Parent(step.Target)) != access.TempDir {
		return nil
	}
	var kind fs.FileMode
	if step.Kind == mounts.Link {
		kind = fs.ModeSymlink
	} else if paths.IsDir(step.Source) {
		kind = fs.ModeDir
	}
	if err := c.temp.Reserve(name, kind); err != nil {
		return fmt.Errorf("make room for %s in the private temp folder, which `cordon clean` empties: %w", step.Target, err)
	}
	return nil
}

// rebind is [observer.Config.Rebind].
func (c *cell) rebind(path string) error {
	step := mounts.Step{Target: path, Source: path, Writable: true, Placeholder: !c.rules.At(paths.Parent(path)).ShowsHost()}
	if paths.Exists(path) {
		if err := c.reserve(step); err != nil {
			return err
		}
	}
	return c.sandbox.Rebind(path, step.Placeholder)
}

// covers returns the mounts to renew if the host makes or replaces a hidden or
// protected file during the run.
func (c *cell) covers() (steps []mounts.Step) {
	aboveNode := map[string]bool{"/": true}
	for _, node := range c.rules.Nodes {
		for dir := paths.Parent(node.Path); !aboveNode[dir]; dir = paths.Parent(dir) {
			aboveNode[dir] = true
		}
	}
	for _, node := range c.rules.Nodes {
		switch {
		case !node.Read && node.Outer.ShowsHost() && !aboveNode[node.Path]:
			steps = append(steps, mounts.Step{Kind: mounts.Hide, Target: node.Path})
		case node.Read && node.Guarded():
			steps = append(steps, mounts.Step{Kind: mounts.Pin, Target: node.Path})
		}
	}
	return steps
}
