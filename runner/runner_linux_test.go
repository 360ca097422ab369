package runner

import (
	"context"
	"errors"
	"os"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/store"
)

// A spy is a backend that notes what it is given, and denies one write.
type spy struct {
	denied string
	onRun  func()
	cmd    cordon.Command
	policy cordon.Policy
	runs   int
	open   int
}

func (s *spy) Prepare(_ context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	s.cmd, s.policy = cmd, policy
	s.cmd.InputCopy, s.cmd.ID = nil, ""
	s.cmd.Activity, s.cmd.Trail = nil, cordon.Trail{}
	s.open++
	return s, nil
}

func (s *spy) Run(context.Context) (*cordon.Result, error) {
	if s.runs++; s.onRun != nil {
		s.onRun()
	}
	return &cordon.Result{Status: cordon.StatusExited, Restricted: true, Elevation: &cordon.Grant{Write: []string{s.denied}}}, nil
}

func (s *spy) Close() error {
	s.open--
	return nil
}

func setUp(t *testing.T) (*fixture.Home, *spy, *Runner) {
	t.Helper()
	home := fixture.New(t)
	backend := &spy{denied: home.Out + "/\xff"}
	r := &Runner{Backend: backend, Store: store.New(home.State, store.Options{}), Approver: yes}
	t.Cleanup(func() {
		if fixture.Must(t, r.trail().Close()); backend.open != 0 {
			t.Error("a boundary was left open")
		}
	})
	return home, backend, r
}

func gate(err error) cordon.Gate {
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return refusal.Gate
	}
	return ""
}

func answering(answer Answer) ApproverFunc {
	return func(context.Context, Request) (Answer, error) { return answer, nil }
}

var yes, no = answering(Answer{Approved: true}), answering(Answer{})

func TestTheRecordComesBeforeTheCommand(t *testing.T) {
	home, backend, r := setUp(t)
	var seen []trail.Run
	backend.onRun = func() {
		other := trail.New(home.State, trail.Options{})
		seen, _ = other.Runs(t.Context(), 0)
		fixture.Must(t, other.Close())
	}
	result, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
	fixture.Must(t, err)
	if len(seen) != 1 || seen[0].ID != result.ID || seen[0].Status != trail.StatusRunning || !slices.Contains(backend.policy.Files.Seal, home.State) {
		t.Errorf("while it ran the trail held %+v", seen)
	}
}

func TestNoRecordNoRun(t *testing.T) {
	home, backend, r := setUp(t)
	fixture.Must(t, os.WriteFile(home.State, nil, 0o600))
	if _, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy()); gate(err) != cordon.GateAudit || backend.runs != 0 {
		t.Errorf("%d runs and %v", backend.runs, err)
	}
}

func TestBadArgumentsAreRefusedOnRecord(t *testing.T) {
	home, backend, r := setUp(t)
	bad := []cordon.Command{
		{}, {Args: []string{"a\x00b"}}, {Args: []string{strings.Repeat("x", 128<<10)}}, {Args: []string{"a"}, Env: []string{"=x"}},
		{Args: slices.Repeat([]string{strings.Repeat("x", 100<<10)}, 30)},
	}
	for i, cmd := range bad {
		if _, err := r.Run(t.Context(), cmd, home.Policy()); gate(err) != cordon.GateArguments {
			t.Errorf("command %d: %v", i, err)
		}
	}
	if runs, err := r.trail().Runs(t.Context(), 0); len(runs) != len(bad) || backend.runs != 0 {
		t.Errorf("%d on record, %d run, %v", len(runs), backend.runs, err)
	}
}

func TestAnElevationRunsTheSameBytesWithOnlyTheGrantAdded(t *testing.T) {
	home, backend, r := setUp(t)
	t.Setenv("LANG", "first")
	result, err := r.Run(t.Context(), cordon.Command{Args: []string{"a", "\xff%41+ "}, Env: []string{"A_TOKEN=fake-secret"}}, home.Policy())
	fixture.Must(t, err)
	cmd, policy := backend.cmd, backend.policy
	t.Setenv("LANG", "second")

	failing := ApproverFunc(func(context.Context, Request) (Answer, error) { return Answer{Approved: true}, errors.New("broken") })
	for _, r.Approver = range []Approver{failing, no} {
		if _, err := r.Elevate(t.Context(), Elevation{Run: result.ID}); gate(err) != cordon.GateApproval || backend.runs != 1 {
			t.Fatalf("with no approval: %v", err)
		}
	}
	r.Approver = ApproverFunc(func(_ context.Context, request Request) (Answer, error) {
		request.Args[0], request.Grant.Write[0] = "other", "/other"
		return Answer{Approved: true}, nil
	})
	_, err = r.Elevate(t.Context(), Elevation{Run: result.ID})
	fixture.Must(t, err)
	policy.Files.Write = []string{backend.denied}
	if !reflect.DeepEqual(backend.cmd, cmd) || !reflect.DeepEqual(backend.policy, policy) {
		t.Errorf("got %+v under %+v", backend.cmd, backend.policy)
	}
	if _, err := r.Elevate(t.Context(), Elevation{Run: result.ID}); gate(err) != cordon.GateGrant || backend.runs != 2 {
		t.Errorf("a second use: %v", err)
	}
	if first, _ := r.trail().Run(t.Context(), result.ID); len(first.Approvals) != 4 || first.Approvals[0].Approved || !first.Approvals[2].Approved {
		t.Errorf("on record: %+v", first.Approvals)
	}
}

func TestTheRunnerDoesNotTakeABackendsWordForTheCeiling(t *testing.T) {
	home, backend, r := setUp(t)
	for _, backend.denied = range []string{home.Dir, "/", home.Dir + "/.ssh/id", home.State + "/cordon.db"} {
		result, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
		fixture.Must(t, err)
		if _, err := r.Elevate(t.Context(), Elevation{Run: result.ID}); gate(err) != cordon.GatePolicy {
			t.Errorf("%s: %v", backend.denied, err)
		}
	}
}

func TestALinkMadeWhileThePersonThinksIsCaught(t *testing.T) {
	home, backend, r := setUp(t)
	result, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
	fixture.Must(t, err)
	r.Approver = ApproverFunc(func(context.Context, Request) (Answer, error) {
		return Answer{Approved: true}, os.Symlink(home.Dir+"/.bashrc", backend.denied)
	})
	_, err = r.Elevate(t.Context(), Elevation{Run: result.ID})
	if gate(err) != cordon.GatePolicy || backend.runs != 1 {
		t.Errorf("got %v", err)
	}
}
