package boundary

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
func (b *Boundary) mountSteps() ([]mounts.Step, error) {
	var steps []mounts.Step
	pinned := map[string]bool{}
	// pinAbove makes mount points of the directories above path, up to the next that is one.
	pinAbove := func(path string, movable func(dir string) bool) {
		for dir := paths.Parent(path); movable(dir) && b.rules.Root(dir) != dir && !pinned[dir]; dir = paths.Parent(dir) {
			pinned[dir] = true
			steps = append(steps, mounts.Step{Kind: mounts.Pin, Target: dir, Writable: true})
		}
	}
	for _, node := range b.rules.Nodes[1:] {
		if node.Store == access.Host && b.absent(node) {
			continue
		}
		if content, masked := b.rules.Masked(node.Path); masked {
			source, err := b.dirs.Constant(string(content))
			if err != nil {
				return nil, fmt.Errorf("write the masked copy of %s: %w", node.Path, err)
			}
			steps = append(steps, mounts.Step{Target: node.Path, Source: source})
		} else if step, needed := b.stepFor(node); needed {
			steps = append(steps, step)
		}
		// Or the command could rename a directory above the mount, and make a new one.
		if node.Guarded() {
			pinAbove(node.Path, func(string) bool { return true })
		}
	}
	// Or the command could move the real workspace by a directory above it.
	for _, layer := range b.spec.Layers {
		pinAbove(layer.Target, func(dir string) bool { return b.rules.At(dir).WritesHost() })
	}
	for _, link := range b.rules.Links {
		if b.needsPlaceholder(link.Path) {
			steps = append(steps, mounts.Step{Kind: mounts.Link, Target: link.Path, Source: link.Target, Placeholder: true})
		}
	}
	slices.SortStableFunc(steps, func(x, y mounts.Step) int { return strings.Compare(x.Target, y.Target) })
	for _, step := range steps {
		if err := b.reserve(step); err != nil {
			return nil, err
		}
	}
	return steps, nil
}

// needsPlaceholder reports whether path lies in a directory of the sandbox's own, which has no mount point for it.
func (b *Boundary) needsPlaceholder(path string) bool {
	return !b.rules.At(paths.Parent(path)).ShowsHost()
}

// absent spares most hidden and protected places a second look.
// One that is made in between is covered like any that comes later.
func (b *Boundary) absent(node access.Node) bool {
	if b.broker != nil || node.Write {
		return paths.Absent(node.Path)
	}
	if b.rules.FoundAbsent(node.Path) {
		return true
	}
	// A cover is left out if its place has gone since.
	if !node.Read && b.rules.FoundPresent(node.Path) {
		return false
	}
	return paths.Absent(node.Path)
}

func (b *Boundary) stepFor(node access.Node) (step mounts.Step, needed bool) {
	step = mounts.Step{Target: node.Path, Source: node.Path, Writable: node.Write, Placeholder: !node.Outer.ShowsHost()}
	switch {
	case !node.Read:
		step.Kind = mounts.Hide
		if node.Outer.Write || paths.Within(node.Path, b.rules.Home) {
			return step, node.Outer.ShowsHost()
		}
		return step, node.Outer.ShowsHost() && !closedAnyway(node.Path)
	case node.Store == access.Host:
		return step, step.Placeholder || node.Write != node.Outer.Write || node.Outer.Store != access.Host
	case b.rules.Copies[node.Path] != "":
		step.Source = b.rules.Copies[node.Path]
	case node.Store == access.Cache:
		overlay, err := b.dirs.Overlay(b.rules.Home, node.Path)
		if err != nil {
			b.addMissing(cordon.GuaranteeHostCaches)
		}
		return overlay, err == nil
	case node.Path == access.WorkspaceAlias && !node.Write:
		return step, false // it is one of the symlinks
	case node.Path == "/proc":
		step.Kind = mounts.Proc
	case node.Path == "/dev":
		step.Kind = mounts.Devices
	case node.Path == "/dev/shm":
		step.Kind = mounts.SharedMemory
	default:
		step.Source = b.temp.Temp
	}
	return step, true
}

// closedAnyway reports whether a place such as /etc/shadow is another user's, and gives this one no access.
// It is among the covers all the same, in case that changes.
func closedAnyway(path string) bool {
	user := os.Geteuid()
	if user == 0 {
		return false
	}
	var stat unix.Stat_t
	if unix.Lstat(path, &stat) != nil || int(stat.Uid) == user || stat.Mode&0o007 != 0 {
		return false
	}
	for _, mode := range []uint32{unix.R_OK, unix.W_OK, unix.X_OK} {
		if err := unix.Faccessat2(unix.AT_FDCWD, path, mode, unix.AT_EACCESS); !errors.Is(err, unix.EACCES) {
			return false
		}
	}
	return true
}

// reserve makes room for a mount point in the private temp directory,
// where earlier commands may have left anything.
func (b *Boundary) reserve(step mounts.Step) error {
	name, inTemp := strings.CutPrefix(step.Target, access.TempDir+"/")
	if !inTemp || !step.Placeholder || b.rules.Root(paths.Parent(step.Target)) != access.TempDir {
		return nil
	}
	var kind fs.FileMode
	if step.Kind == mounts.Link {
		kind = fs.ModeSymlink
	} else if paths.IsDir(step.Source) {
		kind = fs.ModeDir
	}
	if err := b.temp.Reserve(name, kind); err != nil {
		return fmt.Errorf("make room for %s in the private temp folder, which `cordon clean` empties: %w", step.Target, err)
	}
	return nil
}

// rebind is [broker.Namespaces.Rebind].
func (b *Boundary) rebind(path string) error {
	step := mounts.Step{Target: path, Source: path, Writable: true, Placeholder: b.needsPlaceholder(path)}
	if paths.Exists(path) {
		if err := b.reserve(step); err != nil {
			return err
		}
	}
	return b.sandbox.Rebind(path, step.Placeholder)
}

// covers returns the mounts to renew if the host makes or replaces a hidden or
// protected file during the run.
func (b *Boundary) covers() (steps []mounts.Step) {
	aboveNode := map[string]bool{"/": true}
	for _, node := range b.rules.Nodes {
		for dir := paths.Parent(node.Path); !aboveNode[dir]; dir = paths.Parent(dir) {
			aboveNode[dir] = true
		}
	}
	for _, node := range b.rules.Nodes {
		switch {
		case !node.Read && node.Outer.ShowsHost() && !aboveNode[node.Path]:
			steps = append(steps, mounts.Step{Kind: mounts.Hide, Target: node.Path})
		case node.Read && node.Guarded():
			steps = append(steps, mounts.Step{Kind: mounts.Pin, Target: node.Path})
		}
	}
	return steps
}
