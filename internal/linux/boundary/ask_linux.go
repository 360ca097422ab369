package boundary

import (
	"errors"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// asks reports whether blocked syscalls can wait for an answer in this run.
func (b *Boundary) asks() bool {
	return b.spec.Policy.Ask && b.spec.Policy.Observe != cordon.ObserveOff
}

// ceilingDirs returns, for each place that an approval could open, the
// nearest directory that the sandbox has from the start.
func (b *Boundary) ceilingDirs() (dirs []string) {
	for _, dir := range b.rules.WriteCeiling() {
		for dir != "/" && (!paths.IsDir(dir) || !b.rules.At(dir).ShowsHost()) {
			dir = paths.Parent(dir)
		}
		dirs = append(dirs, dir)
	}
	return dirs
}

// widenRules is [broker.Config.Widen] without namespaces. The broker then acts for the command there.
func (b *Boundary) widenRules(grant cordon.Grant) (*access.Rules, error) {
	wider, err := b.rules.WithInPlace(grant)
	if err != nil {
		return nil, err
	}
	if !b.inspects(wider.LimitedHosts()) {
		return nil, errors.New("the requests to another host cannot be judged in this run")
	}
	if b.bringsLateLogin(grant) {
		return nil, errors.New("a login cannot be added to this run")
	}
	b.rules = wider
	return wider, nil
}

// widenMounts is [broker.Config.Widen] with namespaces.
func (b *Boundary) widenMounts(grant cordon.Grant) (*access.Rules, error) {
	before := b.rules
	if _, err := b.widenRules(grant); err != nil {
		return nil, err
	}
	if err := b.mountGrant(grant, before); err != nil {
		b.rules = before
		return nil, err
	}
	return b.rules, nil
}

// mountGrant brings the mounts from the rules before a grant to those after it.
func (b *Boundary) mountGrant(grant cordon.Grant, before *access.Rules) error {
	steps, err := b.mountSteps()
	if err != nil {
		return err
	}
	widening := mounts.Widening{Covers: b.covers()}
	for _, step := range steps {
		if step.Kind == mounts.Link && !slices.Contains(before.Links, paths.Link{Path: step.Target, Target: step.Source}) {
			widening.Trees = append(widening.Trees, []mounts.Step{step})
		}
	}
	var done []string
	for _, path := range slices.Sorted(slices.Values(slices.Concat(grant.Read, grant.Write, grant.Sockets))) {
		path = paths.Canonical(path)
		was, now := before.At(path), b.rules.At(path)
		unchanged := was.ShowsHost() && was.WritesHost() == now.WritesHost()
		if unchanged || paths.Absent(path) || paths.WithinAny(path, done) {
			continue
		}
		done = append(done, path)
		// A mount of its own would keep a file from being replaced.
		if !paths.IsDir(path) && b.rules.At(paths.Parent(path)).WritesHost() && now.WritesHost() {
			widening.Uncover = append(widening.Uncover, path)
			continue
		}
		tree, err := b.treeAt(path, steps)
		if err != nil {
			return err
		}
		widening.Trees = append(widening.Trees, tree)
	}
	if len(done) == 0 && len(grant.Write) == 0 && len(widening.Trees) == 0 {
		return nil
	}
	return b.sandbox.Widen(widening)
}

// treeAt returns a mount for path as the rules have it, and the steps below it.
func (b *Boundary) treeAt(path string, steps []mounts.Step) ([]mounts.Step, error) {
	at := b.rules.At(path)
	tree := []mounts.Step{{Target: path, Source: path, Writable: at.Write, Placeholder: b.needsPlaceholder(path)}}
	for _, step := range steps {
		if step.Target != path && paths.Within(step.Target, path) {
			tree = append(tree, step)
		}
	}
	if !at.ShowsHost() || at.Store != access.Host || slices.ContainsFunc(tree, b.isPrivateMount) {
		return nil, errors.New("a private folder cannot be mounted again")
	}
	return tree, nil
}

// isPrivateMount reports whether a step shows something other than the host's own file at its target.
// A masked copy does not count, as it never changes.
func (b *Boundary) isPrivateMount(step mounts.Step) bool {
	if b.rules.IsMasked(step.Target) {
		return false
	}
	return step.Kind > mounts.Link || step.Kind == mounts.Bind && step.Source != step.Target
}
