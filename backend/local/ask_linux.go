package local

import (
	"errors"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/mounts"
	"github.com/cordon-run/cordon/internal/paths"
)

// missingPipes says that only the observer keeps the command from the host's
// named pipes. Landlock cannot be relaxed, so for a run that asks it is drawn at the ceiling.
const missingPipes = "host-pipes"

// asks reports whether blocked calls can wait in this run.
func (r *run) asks() bool { return r.policy.Ask && r.policy.Observe != cordon.ObserveOff }

// ceilingFolders returns, for each place that an approval could open, the
// nearest folder that the sandbox has from the start.
func (r *run) ceilingFolders() (folders []string) {
	for _, folder := range r.rules.WriteCeiling() {
		for folder != "/" && (!paths.IsDir(folder) || !r.rules.At(folder).ShowsHost()) {
			folder = paths.Parent(folder)
		}
		folders = append(folders, folder)
	}
	return folders
}

// widen is [observer.Config.Widen].
func (r *run) widen(grant cordon.Grant) (_ *access.Rules, err error) {
	before := r.rules
	defer func() {
		if err != nil {
			r.rules = before
		}
	}()
	if r.rules, err = before.With(grant); err != nil {
		return nil, err
	}
	steps, err := r.mountSteps()
	if err != nil {
		return nil, err
	}
	widening := mounts.Widening{Covers: r.covers()}
	for _, step := range steps {
		if step.Kind == mounts.Link && !slices.Contains(before.Links, paths.Link{Path: step.Target, Target: step.Source}) {
			widening.Trees = append(widening.Trees, []mounts.Step{step})
		}
	}
	var done []string
	for _, path := range slices.Sorted(slices.Values(slices.Concat(grant.Read, grant.Write, grant.Sockets))) {
		path = paths.Canonical(path)
		was, now := before.At(path), r.rules.At(path)
		if paths.Absent(path) || paths.WithinAny(path, done) || was.ShowsHost() && was.WritesHost() == now.WritesHost() {
			continue
		}
		done = append(done, path)
		// A mount of its own would keep a file from being replaced.
		if !paths.IsDir(path) && r.rules.At(paths.Parent(path)).WritesHost() && now.WritesHost() {
			widening.Uncover = append(widening.Uncover, path)
			continue
		}
		tree, err := r.treeAt(path, steps)
		if err != nil {
			return nil, err
		}
		widening.Trees = append(widening.Trees, tree)
	}
	if len(done) == 0 && len(grant.Write) == 0 && len(widening.Trees) == 0 {
		return r.rules, nil
	}
	return r.rules, r.sandbox.Widen(widening)
}

// treeAt returns a mount for path as the rules have it, and the steps below it.
func (r *run) treeAt(path string, steps []mounts.Step) ([]mounts.Step, error) {
	at := r.rules.At(path)
	tree := []mounts.Step{{Target: path, Source: path, Writable: at.Write, Placeholder: !r.rules.At(paths.Parent(path)).ShowsHost()}}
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
