package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A layering backend can show other directories at the workspace's own path.
type layering interface {
	PrepareLayered(
		ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step,
	) (cordon.Prepared, error)
}

// A View is what one run has in place of the workspace. The first of these that works
// is used: an overlay, a copy at the workspace's path, a copy at a path of its own.
type View struct {
	store *Store
	roots filetree.Roots
	// sources are where the changes to each root land.
	sources []string
	scratch *statedir.Scratch
	// pinned is the scratch directory, kept open so that no other gets its inode.
	pinned   *os.Root
	baseline *baseline
	// stopSurvey is set while the baseline of an overlay is being filled.
	stopSurvey func()
	// copied is nil for an overlay.
	copied *copier
	moved  bool
}

// NewView makes nothing yet. Close it.
func (s *Store) NewView() *View { return &View{store: s} }

// Close removes the view, and not what [View.Finish] has kept.
func (v *View) Close() {
	if v.stopSurvey != nil {
		v.stopSurvey()
	}
	if v.pinned != nil {
		_ = v.pinned.Close()
	}
	if v.scratch != nil {
		_ = v.scratch.Close(false) // the next sweep removes what is left
	}
	v.scratch, v.pinned, v.sources, v.stopSurvey = nil, nil, nil, nil
}

// Prepare is [cordon.Backend.Prepare] on the view.
func (v *View) Prepare(
	ctx context.Context, backend cordon.Backend, cmd cordon.Command, policy cordon.Policy,
) (cordon.Prepared, error) {
	roots, err := rootsOf(policy.Workspace, account.Of(policy.Host).Home())
	if err != nil {
		return nil, err
	}
	v.roots = roots
	layered, mountable := backend.(layering)
	noNamespaces := false
	if mountable {
		prepared, err := v.overlay(ctx, layered, cmd, policy)
		if !errors.Is(err, mounts.ErrNoOverlay) && !errors.Is(err, mounts.ErrNoMounts) {
			return prepared, err
		}
		mountable = errors.Is(err, mounts.ErrNoOverlay)
		noNamespaces = errors.Is(err, mounts.ErrNoNamespaces)
	}
	rules, err := access.Compile(policy, cmd.Env)
	if err != nil {
		return nil, err
	}
	if mountable {
		layers, err := v.copy(ctx, rules, v.roots)
		if err != nil {
			return nil, err
		}
		prepared, err := layered.PrepareLayered(ctx, cmd, policy, layers)
		if !errors.Is(err, mounts.ErrNoMounts) {
			return prepared, err
		}
		noNamespaces = errors.Is(err, mounts.ErrNoNamespaces)
	}
	if _, err := v.copy(ctx, rules, v.roots[:1]); err != nil {
		return nil, err
	}
	v.moved = true
	cmd, policy = v.moveCommand(cmd), v.movePolicy(policy, rules)
	if noNamespaces {
		return v.prepareWithPlaceholders(ctx, backend, cmd, policy)
	}
	return backend.Prepare(ctx, cmd, policy)
}

func rootsOf(workspace, home string) (filetree.Roots, error) {
	repo := gitrepo.Find(workspace, home)
	switch {
	case repo != nil && paths.Within(workspace, repo.Common):
		return nil, cordon.GatePolicy.Refuse("preview it from the working tree",
			"the workspace %s is in a git folder", workspace)
	case repo != nil && !paths.Within(repo.Common, workspace):
		return filetree.Roots{workspace, repo.Common}, nil
	}
	return filetree.Roots{workspace}, nil
}

func (v *View) renew() (err error) {
	v.Close()
	v.baseline = newBaseline()
	v.scratch, err = statedir.NewScratch(v.store.State, false)
	if err != nil {
		return v.unmade(err)
	}
	v.pinned, err = os.OpenRoot(v.scratch.Workspace)
	return v.unmade(err)
}

var errDisplaced = errors.New("the state folder, which held them, was deleted or replaced during the run")

// inPlace reports whether the view's path still leads to what the command wrote, and not to an earlier copy.
func (v *View) inPlace() bool {
	was, wasErr := v.pinned.Stat(".")
	is, isErr := os.Lstat(v.scratch.Workspace)
	return wasErr == nil && isErr == nil && os.SameFile(was, is)
}

func (v *View) unmade(err error) error {
	if err == nil {
		return nil
	}
	return cordon.GateAudit.Refuse("make "+v.store.State+" writable and free some space there",
		"the preview cannot be made: %v", err)
}

func (v *View) overlay(
	ctx context.Context, backend layering, cmd cordon.Command, policy cordon.Policy,
) (cordon.Prepared, error) {
	if err := v.renew(); err != nil {
		return nil, err
	}
	surveying, stop := context.WithCancel(context.WithoutCancel(ctx))
	v.stopSurvey = stop
	go v.baseline.survey(surveying, v.roots)
	var layers []mounts.Step
	for i, root := range v.roots {
		dir := paths.Join(v.scratch.Workspace, strconv.Itoa(i))
		upper := paths.Join(dir, mounts.UpperDir)
		info, err := os.Lstat(root)
		if err != nil || !sandboxKnowsOwner(info) || paths.Within(dir, root) {
			return nil, mounts.ErrNoOverlay
		}
		if err := errors.Join(os.MkdirAll(upper, 0o700), os.Mkdir(paths.Join(dir, mounts.WorkDir), 0o700)); err != nil {
			return nil, v.unmade(err)
		}
		if !holdsUpper(upper) {
			return nil, mounts.ErrNoOverlay
		}
		// The view's root is this directory.
		err = filetree.InRoot(dir, func(d filetree.Directory) error { return copyMetadata(d, mounts.UpperDir, info) })
		if err != nil {
			return nil, v.unmade(err)
		}
		v.sources = append(v.sources, upper)
		layers = append(layers, mounts.Step{Kind: mounts.Overlay, Target: root, Source: dir, Layers: []string{root}})
	}
	return backend.PrepareLayered(ctx, cmd, policy, layers)
}

// sandboxKnowsOwner reports whether an overlay can change a file. A sandbox maps only the user's own IDs.
func sandboxKnowsOwner(info fs.FileInfo) bool {
	owner := filetree.EntryOf(".", info).Owner
	return os.Geteuid() == 0 || owner == filetree.Owner{UID: os.Geteuid(), GID: os.Getegid(), Known: true}
}

func (v *View) copy(ctx context.Context, rules *access.Rules, roots []string) (layers []mounts.Step, err error) {
	if err := v.renew(); err != nil {
		return nil, err
	}
	v.copied = &copier{
		rules:     rules,
		roots:     roots,
		room:      v.store.MaxSize,
		baseline:  v.baseline,
		stamps:    map[filetree.Location]stamp{},
		originals: map[filetree.Location]stamp{},
	}
	for i, root := range roots {
		to := v.scratch.Workspace
		if i > 0 {
			to = paths.Join(filepath.Dir(to), "git")
		}
		err := v.copied.copyRoot(ctx, i, to)
		switch {
		case errors.Is(err, errTooLarge):
			return nil, cordon.GatePolicy.Refuse(
				"raise max_size under [preview], or put large folders that the command does not need under `hide`",
				"a preview here needs a copy of %s, which is over %s or %d names",
				root, textfmt.Size(v.store.MaxSize), maxNames)
		case err != nil:
			return nil, cmp.Or(ctx.Err(), v.unmade(fmt.Errorf("copy %s: %w", root, err)))
		}
		v.sources = append(v.sources, to)
		layers = append(layers, mounts.Step{Target: root, Source: to, Writable: true})
	}
	return layers, nil
}

// Holds reports whether a path of [cordon.Result.Changed] is one of the view's.
func (v *View) Holds(path string) bool { return !filepath.IsAbs(path) || v.isReal(path) }
