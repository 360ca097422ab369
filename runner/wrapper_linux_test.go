package runner

import (
	"context"
	"os"
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A counter wraps a backend, and counts what passes through it.
type counter struct {
	inner cordon.Backend
	// byHand hides all of a prepared command but Run and Close.
	byHand         bool
	prepares, runs int
}

func (c *counter) Unwrap() cordon.Backend { return c.inner }

func (c *counter) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	c.prepares++
	prepared, err := c.inner.Prepare(ctx, cmd, policy)
	if err != nil {
		return nil, err
	}
	prepared = cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		c.runs++
		return run(ctx)
	})
	if c.byHand {
		return struct{ cordon.Prepared }{prepared}, nil
	}
	return prepared, nil
}

func TestAWrapperKeepsAskingOrTheResultSaysSo(t *testing.T) {
	for _, byHand := range []bool{false, true} {
		home, _, r := setUp(t)
		wrapper := &counter{inner: local.New(home.State), byHand: byHand}
		r.Backend = wrapper
		var asked []Kind
		r.Approver = ApproverFunc(func(_ context.Context, request Request) (Answer, error) {
			asked = append(asked, request.Kind)
			return Answer{Approved: true}, nil
		})
		policy := home.Policy()
		policy.Ask = true
		result, err := r.Run(t.Context(), cordon.Shell("echo new >~/out/old.txt"), policy)
		fixture.Must(t, err)

		wantKind, wantRuns := KindContinue, 1
		if byHand {
			wantKind, wantRuns = KindRetry, 2
		}
		reported := slices.Contains(result.Enforcement.Missing, cordon.GuaranteeHolding)
		if result.ExitCode != 0 || reported != byHand || wrapper.runs != wantRuns || !slices.Equal(asked, []Kind{wantKind}) {
			t.Errorf("by hand %v: asked %v in %d runs, and got %s", byHand, asked, wrapper.runs, fixture.JSON(result))
		}
	}
}

func TestRefuseMissingRefusesAWrapperThatCannotHoldCalls(t *testing.T) {
	home, backend, r := setUp(t)
	r.Backend, r.Approver = &counter{inner: backend}, no
	policy := home.Policy()
	policy.RefuseMissing = true
	_, err := r.Run(t.Context(), cordon.Shell("true"), policy)
	fixture.Must(t, err)
	policy.Ask = true
	if _, err := r.Run(t.Context(), cordon.Shell("true"), policy); gate(err) != cordon.GatePolicy || backend.runs != 1 {
		t.Errorf("%d runs and %v", backend.runs, err)
	}
}

func TestAPreviewDoesNotBypassAWrapper(t *testing.T) {
	home, _, r := setUp(t)
	wrapper := &counter{inner: local.New(home.State)}
	r.Backend = wrapper
	result, err := r.RunPreview(t.Context(), cordon.Shell("touch new"), home.Policy())
	fixture.Must(t, err)
	_, statErr := os.Stat(home.Workspace + "/new")
	if wrapper.prepares != 1 || wrapper.runs != 1 || result.Preview.Added != 1 || statErr == nil {
		t.Errorf("%+v gave %s", wrapper, fixture.JSON(result))
	}
	if !slices.Contains(result.Enforcement.Missing, cordon.GuaranteePreviewPath) {
		t.Errorf("the result does not say that the preview moved: %v", result.Enforcement.Missing)
	}
}

// An elsewhere is a foreign backend with one lasting sandbox.
type elsewhere struct {
	cordon.Lasting
	spy *spy
}

func (e elsewhere) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	return e.spy.Prepare(ctx, cmd, policy)
}

func (elsewhere) HasInterpreter(context.Context, string) (bool, error) { return true, nil }

func (elsewhere) Sandboxes(context.Context) ([]cordon.Sandbox, error) {
	return []cordon.Sandbox{{Name: "dev"}}, nil
}

func TestWrappersKeepWhatTheInnerBackendOffers(t *testing.T) {
	s := newRig(t)
	outer := &counter{inner: &counter{inner: elsewhere{spy: s.backend}}}
	s.Backend = outer
	s.runs()
	if program := s.backend.cmd.Args[0]; program != "bash" {
		t.Errorf("a foreign backend got the interpreter %s", program)
	}
	if list, err := s.Sandboxes(t.Context()); err != nil || len(list) != 1 {
		t.Errorf("got %v and %v", list, err)
	}
	policy := s.policy
	policy.Sandbox = "dev"
	_, err := s.Runner.Run(t.Context(), cordon.Shell("true"), policy)
	if err != nil || outer.runs != 2 || !s.backend.cmd.Linger {
		t.Errorf("%d runs through the wrapper, and %v", outer.runs, err)
	}
	s.Backend = &counter{inner: s.backend}
	if _, err := s.Runner.Run(t.Context(), cordon.Shell("true"), policy); gate(err) != cordon.GatePolicy {
		t.Errorf("over a backend with no lasting sandboxes: %v", err)
	}
}
