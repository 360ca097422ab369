package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A layering backend can show other folders at the workspace's own path.
type layering interface {
	PrepareLayered(ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step) (cordon.Prepared, error)
}

// A View is what one run has in place of the workspace. The first of these that works
// is used: an overlay, a copy at the workspace's path, a copy at a path of its own.
type View struct {
	store *Store
	// tops are the workspace, and its git folder if that is outside. sources are where their changes land.
	tops, sources []string
	scratch       *statedir.Scratch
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
func (v *View) Prepare(ctx context.Context, backend cordon.Backend, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	v.tops = []string{policy.Workspace}
	if repo := gitrepo.Find(policy.Workspace, paths.Home()); repo != nil && paths.Within(policy.Workspace, repo.Common) {
		return nil, refuse(cordon.GatePolicy, "preview it from the working tree", "the workspace %s is in a git folder", policy.Workspace)
	} else if repo != nil && !paths.Within(repo.Common, policy.Workspace) {
		v.tops = append(v.tops, repo.Common)
	}
	layered, mountable := backend.(layering)
	noNamespaces := false
	if mountable {
		prepared, err := v.overlay(ctx, layered, cmd, policy)
		noNamespaces = errors.Is(err, mounts.ErrNoNamespaces)
		if mountable = errors.Is(err, mounts.ErrNoOverlay); !mountable && !errors.Is(err, mounts.ErrNoMounts) {
			return prepared, err
		}
	}
	rules, err := access.Compile(policy, cmd.Env)
	if err != nil {
		return nil, err
	}
	if mountable {
		layers, err := v.copy(ctx, rules, v.tops)
		if err != nil {
			return nil, err
		}
		prepared, err := layered.PrepareLayered(ctx, cmd, policy, layers)
		if !errors.Is(err, mounts.ErrNoMounts) {
			return prepared, err
		}
		noNamespaces = errors.Is(err, mounts.ErrNoNamespaces)
	}
	if _, err := v.copy(ctx, rules, v.tops[:1]); err != nil {
		return nil, err
	}
	v.moved = true
	cmd, policy = v.moveCommand(cmd), v.movePolicy(policy, rules)
	if noNamespaces {
		return v.prepareWithPlaceholders(ctx, backend, cmd, policy)
	}
	return backend.Prepare(ctx, cmd, policy)
}

func (v *View) renew() (err error) {
	v.Close()
	v.baseline = newBaseline()
	if v.scratch, err = statedir.NewScratch(v.store.State, false); err != nil {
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
	return refuse(cordon.GateAudit, "make "+v.store.State+" writable and free some space there", "the preview cannot be made: %v", err)
}

func (v *View) overlay(ctx context.Context, backend layering, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	if err := v.renew(); err != nil {
		return nil, err
	}
	surveying, stop := context.WithCancel(context.WithoutCancel(ctx))
	v.stopSurvey = stop
	go v.baseline.survey(surveying, v.tops)
	var layers []mounts.Step
	for i, top := range v.tops {
		dir := paths.Join(v.scratch.Workspace, strconv.Itoa(i))
		upper := paths.Join(dir, mounts.UpperDir)
		info, err := os.Lstat(top)
		// A sandbox knows only the user's own IDs, and an overlay cannot change a file that has others.
		if err != nil || os.Geteuid() != 0 && !slices.Equal(ownerOf(info), []int{os.Geteuid(), os.Getegid()}) || paths.Within(dir, top) {
			return nil, mounts.ErrNoOverlay
		}
		if err := errors.Join(os.MkdirAll(upper, 0o700), os.Mkdir(paths.Join(dir, mounts.WorkDir), 0o700)); err != nil {
			return nil, v.unmade(err)
		}
		if !holdsUpper(upper) {
			return nil, mounts.ErrNoOverlay
		}
		// The view's top is this folder.
		if err := inTop(dir, func(f folder) error { return f.dress(mounts.UpperDir, shape(info)) }); err != nil {
			return nil, v.unmade(err)
		}
		v.sources, layers = append(v.sources, upper), append(layers, mounts.Step{Kind: mounts.Overlay, Target: top, Source: dir, Layers: []string{top}})
	}
	return backend.PrepareLayered(ctx, cmd, policy, layers)
}

func (v *View) copy(ctx context.Context, rules *access.Rules, tops []string) (layers []mounts.Step, err error) {
	if err := v.renew(); err != nil {
		return nil, err
	}
	v.copied = &copier{
		rules:     rules,
		tops:      tops,
		room:      v.store.MaxSize,
		baseline:  v.baseline,
		stamps:    map[spot]stamp{},
		originals: map[spot]stamp{},
	}
	for i, top := range tops {
		to := v.scratch.Workspace
		if i > 0 {
			to = paths.Join(filepath.Dir(to), "git")
		}
		switch err := v.copied.top(ctx, i, to); {
		case errors.Is(err, errTooLarge):
			return nil, refuse(cordon.GatePolicy, "raise max_size under [preview], or put large folders that the command does not need under `hide`",
				"a preview here needs a copy of %s, which is over %s or %d names", top, v.store.maxSize(), maxNames)
		case err != nil:
			return nil, cmp.Or(ctx.Err(), v.unmade(fmt.Errorf("copy %s: %w", top, err)))
		}
		v.sources, layers = append(v.sources, to), append(layers, mounts.Step{Target: top, Source: to, Writable: true})
	}
	return layers, nil
}

// Holds reports whether a path of [cordon.Result.Changed] is one of the view's.
func (v *View) Holds(path string) bool { return !filepath.IsAbs(path) || v.isReal(path) }
