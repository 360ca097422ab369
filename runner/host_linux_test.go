package runner

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/store"
)

// hostedRunner runs commands for a home directory of which this process's environment says nothing.
func hostedRunner(t *testing.T) (*Runner, *fixture.Home) {
	t.Helper()
	home := fixture.Parallel(t)
	home.Host.Env = append(home.Host.Env, "LANG=hosted", "KUBECONFIG="+home.Out+"/old.txt")
	home.Host.Umask = 0o027
	r := &Runner{Backend: local.New(home.State), Store: store.New(home.State, store.Options{}), Host: home.Host}
	r.Approver = ApproverFunc(func(context.Context, Request) (Answer, error) { return Answer{Approved: true}, nil })
	t.Cleanup(func() { _ = r.Store.Close() })
	return r, home
}

func TestARunItsElevationAndItsReplayFollowTheRunnersHost(t *testing.T) {
	r, home := hostedRunner(t)
	const script = `echo $HOME $LANG $(umask); cat ~/.ssh/id ../out/old.txt; touch ../out/new`
	want := home.Dir + " hosted 0027\n"

	first, err := r.Run(t.Context(), cordon.Shell(script), cordon.DefaultPolicy(home.Workspace))
	fixture.Must(t, err)
	if first.Stdout != want || len(first.Denials) != 3 {
		t.Fatalf("want %q and three denials, got %s", want, fixture.JSON(first))
	}

	replayed, err := r.Replay(t.Context(), Replay{Run: first.ID, Policy: cordon.DefaultPolicy(home.Workspace)})
	fixture.Must(t, err)
	if len(replayed.Differences) > 0 {
		t.Errorf("the replay differs: %s", fixture.JSON(replayed))
	}

	elevated, err := r.Elevate(t.Context(), Elevation{Run: first.ID})
	fixture.Must(t, err)
	if !strings.HasPrefix(elevated.Stdout, want+fixture.FakeKey) || elevated.ExitCode != 0 {
		t.Errorf("want %q and the granted key, got %s", want, fixture.JSON(elevated))
	}
}

func TestAPolicyWithAnotherHostIsRefused(t *testing.T) {
	r, home := hostedRunner(t)
	_, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
	fixture.Must(t, err)

	r.Host = nil
	_, err = r.Run(t.Context(), cordon.Shell("true"), home.Policy())
	if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || refusal.Gate != cordon.GatePolicy {
		t.Errorf("got %v", err)
	}
}

func TestALastingSandboxFollowsTheRunnersHost(t *testing.T) {
	r, home := hostedRunner(t)
	_, err := r.StartSandbox(t.Context(), cordon.Sandbox{Name: "dev", Workspace: home.Workspace, Tied: true})
	fixture.Must(t, err)
	defer r.StopSandbox(context.WithoutCancel(t.Context()), "dev") //nolint:errcheck // it is tied to this process
	policy := cordon.DefaultPolicy(home.Workspace)
	policy.Sandbox = "dev"

	result, err := r.Run(t.Context(), cordon.Shell(`echo $LANG $(umask); cat ~/.ssh/id ../out/old.txt`), policy)
	fixture.Must(t, err)
	if result.Stdout != "hosted 0027\n" || len(result.Denials) != 2 {
		t.Errorf("got %s", fixture.JSON(result))
	}
}
