package runner

import (
	"context"
	"errors"
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAHookedCommandNeverRunsWithoutTheScriptGate(t *testing.T) {
	home, _, r := setUp(t)
	r.Backend, r.Approver = local.New(home.State), nil
	var policies []cordon.Policy
	r.ScriptGate = func(backend cordon.Backend, policy cordon.Policy) cordon.Backend {
		policies = append(policies, policy)
		return backend
	}
	policy := home.Policy()
	policy.Hooked = true
	first, err := r.Run(t.Context(), cordon.Shell("echo x >~/hooked"), policy)
	fixture.Must(t, err)

	r.Approver = ApproverFunc(func(context.Context, Request) (Answer, error) { return Answer{Approved: true}, nil })
	other := *r
	other.ScriptGate = nil
	_, err = other.Elevate(t.Context(), Elevation{Run: first.ID})
	if _, refused := errors.AsType[*cordon.Refusal](err); !refused {
		t.Fatalf("an elevation with no gate gave %v", err)
	}
	second, err := r.Elevate(t.Context(), Elevation{Run: first.ID})
	if err != nil || second.ExitCode != 0 {
		t.Fatalf("got %+v, %v", second, err)
	}
	_, err = r.Replay(t.Context(), Replay{Run: first.ID, Policy: home.Policy(), Instead: true})
	fixture.Must(t, err)
	if len(policies) != 3 || !slices.Equal(policies[1].Files.Write, policy.Files.Write) {
		t.Errorf("the gate got the policies %+v", policies)
	}
}
