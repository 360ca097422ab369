package local

import (
	"errors"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// asks reports whether blocked calls can wait in this run.
func (c *cell) asks() bool { return c.policy.Ask && c.policy.Observe != cordon.ObserveOff }

// ceilingFolders returns, for each place that an approval could open, the
// nearest folder that the sandbox has from the start.
func (c *cell) ceilingFolders() (folders []string) {
	for _, folder := range c.rules.WriteCeiling() {
		for folder != "/" && (!paths.IsDir(folder) || !c.rules.At(folder).ShowsHost()) {
			folder = paths.Parent(folder)
		}
		folders = append(folders, folder)
	}
	return folders
}

// widen is [observer.Config.Widen].
func (c *cell) widen(grant cordon.Grant) (_ *access.Rules, err error) {
	before := c.rules
	defer func() {
		if err != nil {
			c.rules = before
		}
	}()
	if c.rules, err = before.WithInPlace(grant); err != nil {
		return nil, err
	}
	steps, err := c.mountSteps()
	if err != nil {
		return nil, err
	}
	widening := mounts.Widening{Covers: c.covers()}
	for _, step := range steps {
		if step.Kind == mounts.Link && !slices.Contains(before.Links, paths.Link{Path: step.Target, Target: step.Source}) {
			widening.Trees = append(widening.Trees, []mounts.Step{step})
		}
	}
	var done []string
	for _, path := range slices.Sorted(slices.Values(slices.Concat(grant.Read, grant.Write, grant.Sockets))) {
		path = paths.Canonical(path)
		was, now := before.At(path), c.rules.At(path)
		if paths.Absent(path) || paths.WithinAny(path, done) || was.ShowsHost() && was.WritesHost() == now.WritesHost() {
			continue
		}
		done = append(done, path)
		// A mount of its own would keep a file from being replaced.
		if !paths.IsDir(path) && c.rules.At(paths.Parent(path)).WritesHost() && now.WritesHost() {
			widening.Uncover = append(widening.Uncover, path)
			continue
		}
		tree, err := c.treeAt(path, steps)
		if err != nil {
			return nil, err
		}
		widening.Trees = append(widening.Trees, tree)
	}
	if len(done) == 0 && len(grant.Write) == 0 && len(widening.Trees) == 0 {
		return c.rules, nil
	}
	return c.rules, c.sandbox.Widen(widening)
}

// treeAt returns a mount for path as the rules have it, and the steps below it.
func (c *cell) treeAt(path string, steps []mounts.Step) ([]mounts.Step, error) {
	at := c.rules.At(path)
	tree := []mounts.Step{{Target: path, Source: path, Writable: at.Write, Placeholder: !c.rules.At(paths.Parent(path)).ShowsHost()}}
	for _, step := range steps {
		if step.Target != path && paths.Within(step.Target, path) {
			tree = append(tree, step)
		}
	}
	if !at.ShowsHost() || at.Store != access.Host || slices.ContainsFunc(tree, func(step mounts.Step) bool {
		return step.Kind > mounts.Link || step.Kind == mounts.Bind && step.Source != step.Target
	}) {
		return nil, errors.New("a private folder cannot be mounted again")
	}
	return tree, nil
}
