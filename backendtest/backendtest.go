// Package backendtest is the suite that every [cordon.Backend] passes.
//
// It needs bash, git, curl, coreutils and util-linux on both sides of the
// boundary, and /var/tmp on the host. It sets HOME, so it cannot run beside parallel tests.
package backendtest

import (
	"context"
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/fixture"
)

// Run tests a backend. newBackend is called for each test, with an empty folder
// for whatever the backend keeps.
func Run(t *testing.T, newBackend func(stateDir string) cordon.Backend) {
	t.Helper()
	for _, group := range [][]test{contractTests, boundaryTests, lifeTests} {
		for _, test := range group {
			t.Run(test.name, func(t *testing.T) {
				home := fixture.New(t)
				test.run(&rig{T: t, Home: home, backend: newBackend(home.State), policy: home.Policy()})
			})
		}
	}
}

type test struct {
	name string
	run  func(*rig)
}

type rig struct {
	*testing.T
	*fixture.Home
	backend cordon.Backend
	policy  cordon.Policy
}

func (r *rig) shell(script string) cordon.Command {
	return cordon.Command{Args: []string{"bash", "-c", script}, Env: r.Env()}
}

func (r *rig) try(ctx context.Context, cmd cordon.Command) (*cordon.Result, error) {
	prepared, err := r.backend.Prepare(ctx, cmd, r.policy)
	if err != nil {
		return nil, err
	}
	defer func() { fixture.Must(r, prepared.Close()) }()
	return prepared.Run(ctx)
}

func (r *rig) run(cmd cordon.Command) *cordon.Result {
	r.Helper()
	result, err := r.try(r.Context(), cmd)
	fixture.Must(r, err)
	return result
}

func (r *rig) expect(ok bool, result *cordon.Result, want string) {
	r.Helper()
	if !ok {
		r.Fatalf("want %s, got %.2000s", want, fixture.JSON(result))
	}
}

func (r *rig) works(script string) *cordon.Result {
	r.Helper()
	result := r.run(r.shell(script))
	r.expect(result.Status == cordon.StatusExited && result.ExitCode == 0 && !result.Restricted && len(result.Denials) == 0,
		result, "success with no denial")
	return result
}

func (r *rig) denied(script string, op cordon.Op, target string) *cordon.Result {
	r.Helper()
	result, target := r.run(r.shell(script)), r.Expand(target)
	r.expect(result.Restricted && slices.ContainsFunc(result.Denials, func(d cordon.Denial) bool {
		return d.Op == op && d.Target == target && d.Rule != "" && d.Count > 0 && d.Evidence != ""
	}), result, "a denial of "+string(op)+" "+target)
	return result
}
