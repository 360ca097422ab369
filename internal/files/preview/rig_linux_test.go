package preview_test

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

type layering interface {
	PrepareLayered(ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step) (cordon.Prepared, error)
}

// noOverlay is a host that has mounts and no overlays, and noMounts one that has neither.
type (
	noOverlay struct{ cordon.Lasting }
	noMounts  struct{ cordon.Backend }
)

func (b noOverlay) PrepareLayered(ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step) (cordon.Prepared, error) {
	if layers[0].Kind == mounts.Overlay {
		return nil, mounts.ErrNoOverlay
	}
	return b.Lasting.(layering).PrepareLayered(ctx, cmd, policy, layers)
}

const overlay, mounted, moved = "overlay", "mounted", "moved"

var views = []string{overlay, mounted, moved}

type rig struct {
	*testing.T
	*fixture.Home
	*runner.Runner
	view   string
	policy cordon.Policy
}

func newRig(t *testing.T, view string) *rig {
	t.Helper()
	home := fixture.New(t)
	r := &rig{T: t, Home: home, policy: home.Policy(), Runner: &runner.Runner{Store: store.New(home.State, store.Options{})}}
	r.use(view)
	r.answer(true)
	t.Cleanup(func() { fixture.Must(t, r.Store.Close()) })
	return r
}

func (r *rig) use(view string) {
	backend := local.New(r.State)
	r.view, r.Backend = view, map[string]cordon.Backend{overlay: backend, mounted: noOverlay{backend.(cordon.Lasting)}, moved: noMounts{backend}}[view]
}

func (r *rig) answer(approved bool) {
	r.Approver = runner.ApproverFunc(func(context.Context, runner.Request) (runner.Answer, error) {
		return runner.Answer{Approved: approved, By: "ann"}, nil
	})
}

func onViews(t *testing.T, views []string, test func(*rig)) {
	t.Helper()
	for _, view := range views {
		t.Run(view, func(t *testing.T) { test(newRig(t, view)) })
	}
}

func (r *rig) command(script string) cordon.Command {
	return cordon.Command{Args: []string{"bash", "-ec", script}, Env: r.Env()}
}

// try previews a script, which must leave the workspace as it was.
func (r *rig) try(script string) *cordon.Result {
	r.Helper()
	before := r.tree()
	result, err := r.RunPreview(r.Context(), r.command(script), r.policy)
	fixture.Must(r, err)
	r.is(before)
	r.check((result.Preview.View == "overlay") == (r.view == overlay), result)
	return result
}

// preview is try for a script that must work.
func (r *rig) preview(script string) runner.Review {
	r.Helper()
	result := r.try(script)
	r.check(result.ExitCode == 0 && !result.Restricted, result)
	return runner.Review{Run: result.ID, By: "ann"}
}

type action = func(context.Context, runner.Review) (runner.KeptPreview, error)

func (r *rig) does(act action, review runner.Review) {
	r.Helper()
	_, err := act(r.Context(), review)
	fixture.Must(r, err)
}

// refuses wants a refusal with these words, that changes nothing.
func (r *rig) refuses(act action, review runner.Review, words string) {
	r.Helper()
	before := tree(r.Dir+"/out") + r.tree()
	_, err := act(r.Context(), review)
	r.refusal(err, words)
	r.check(tree(r.Dir+"/out")+r.tree() == before, "a refusal changed files")
}

func (r *rig) refusal(err error, words string) {
	r.Helper()
	if _, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(err.Error(), words) {
		r.Fatalf("want a refusal with %q, got %v", words, err)
	}
}

func (r *rig) check(holds bool, seen any) {
	r.Helper()
	if !holds {
		r.Fatalf("unexpected: %.3000s", fixture.JSON(seen))
	}
}

func (r *rig) trail() *trail.Trail { return (*trail.Trail)(r.Store) }

func (r *rig) previews() *preview.Store { return preview.NewStore(r.Context(), r.trail(), nil) }

// events returns what the audit trail has of a preview.
func (r *rig) events(run string) (list []string) {
	r.Helper()
	recorded, err := r.trail().Run(r.Context(), run)
	fixture.Must(r, err)
	for _, e := range recorded.PreviewEvents {
		list = append(list, e.Action+" "+e.Outcome)
	}
	return list
}

func (r *rig) tree() string { return tree(r.Workspace) }

func (r *rig) is(want string) {
	r.Helper()
	if difference := differ(r.tree(), want); difference != "" {
		r.Fatal(difference)
	}
}

// tree has a line for each name, whatever its mode.
func tree(top string) string {
	var text strings.Builder
	var add func(name string)
	add = func(name string) {
		path := top + name
		info, err := os.Lstat(path)
		if err != nil {
			fmt.Fprintln(&text, err)
			return
		}
		need := map[fs.FileMode]fs.FileMode{fs.ModeDir: 0o500, 0: 0o400}[info.Mode().Type()]
		if info.Mode()&need != need && os.Chmod(path, info.Mode()|need) == nil {
			defer os.Chmod(path, info.Mode()) //nolint:errcheck // it has just worked
		}
		content, _ := os.Readlink(path)
		if info.Mode().IsRegular() {
			data, _ := os.ReadFile(path)
			content = string(data)
		}
		if fmt.Fprintf(&text, "%q %v %q\n", name, info.Mode(), content); info.IsDir() {
			entries, _ := os.ReadDir(path)
			for _, e := range entries {
				add(name + "/" + e.Name())
			}
		}
	}
	add("")
	return text.String()
}

func differ(got, want string) (text string) {
	for i, pair := range [][2]string{{got, want}, {want, got}} {
		for line := range strings.Lines(pair[0]) {
			if !strings.Contains("\n"+pair[1], "\n"+line) {
				text += fmt.Sprintf("\n%s %.200s", []string{"has", "lacks"}[i], strings.TrimSpace(line))
			}
		}
	}
	return text
}
