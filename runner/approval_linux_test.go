package runner

import (
	"context"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestABackendThatCannotHoldACallRunsItAgain(t *testing.T) {
	home, backend, r := setUp(t)
	var asked []Request
	r.Approver = ApproverFunc(func(_ context.Context, request Request) (Answer, error) {
		asked = append(asked, request)
		return Answer{Approved: len(asked) == 1}, nil
	})
	policy := home.Policy()
	_, err := r.Run(t.Context(), cordon.Shell("true"), policy)
	if err != nil || len(asked) != 0 {
		t.Fatalf("without Ask: %d questions and %v", len(asked), err)
	}
	policy.Ask, backend.runs = true, 0
	result, err := r.Run(t.Context(), cordon.Shell("true"), policy)
	fixture.Must(t, err)
	if backend.runs != 2 || len(asked) != 2 || !slices.Contains(backend.policy.Files.Write, backend.denied) {
		t.Fatalf("%d runs, %d questions, the last under %+v", backend.runs, len(asked), backend.policy)
	}
	if asked[0].Kind != KindRetry || !strings.Contains(asked[0].Reason, "run again") || asked[1].Run != result.ID {
		t.Errorf("asked %+v", asked)
	}
}

func TestAnUnknownToolOrLevelFailsClosed(t *testing.T) {
	home, backend, r := setUp(t)
	r.Levels = map[Tool]Level{ToolRunCommand: LevelSafe, ToolRunScript: LevelBlocked}
	result, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
	fixture.Must(t, err)
	for _, r.Levels = range []map[Tool]Level{{"run_comand": LevelBlocked}, {ToolRunCommand: "Safe", ToolReadLog: "open"}} {
		_, run := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
		_, elevate := r.Elevate(t.Context(), Elevation{Run: result.ID})
		_, replay := r.Replay(t.Context(), Replay{Run: result.ID, Policy: home.Policy()})
		_, tail := r.Tail(t.Context(), Tail{Run: result.ID})
		for i, err := range []error{run, elevate, replay, tail} {
			if gate(err) != cordon.GateEnabled || backend.runs != 1 {
				t.Errorf("%v, call %d: %v", r.Levels, i, err)
			}
		}
	}
}

func TestTheFirstAnswerWins(t *testing.T) {
	home, backend, r := setUp(t)
	r.Levels = map[Tool]Level{ToolRunCommand: LevelAsk}
	for _, first := range []bool{false, true} {
		var taken []bool
		var mu sync.Mutex
		r.Approver = ApproverFunc(func(_ context.Context, request Request) (Answer, error) {
			mu.Lock()
			defer mu.Unlock()
			for _, approved := range []bool{first, !first} {
				_, err := r.Answer(t.Context(), request.ID, Answer{Approved: approved})
				taken = append(taken, err == nil)
			}
			return Answer{Approved: !first}, nil
		})
		_, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
		mu.Lock()
		if (err == nil) != first || (backend.runs == 1) != first || !slices.Equal(taken, []bool{true, false}) {
			t.Errorf("after a first answer of %v: %d runs, answers taken %v, %v", first, backend.runs, taken, err)
		}
	}
}

func TestAnApproverThatNeverAnswersIsANo(t *testing.T) {
	home, backend, r := setUp(t)
	r.Levels, r.ApprovalTimeout = map[Tool]Level{ToolRunCommand: LevelAsk}, 20*time.Millisecond
	deaf := ApproverFunc(func(context.Context, Request) (Answer, error) {
		<-t.Context().Done()
		return Answer{Approved: true}, nil
	})
	late := ApproverFunc(func(ctx context.Context, _ Request) (Answer, error) {
		<-ctx.Done()
		return Answer{Approved: true}, nil
	})
	for _, approver := range []Approver{nil, late, deaf} {
		patient := *r
		patient.Approver = approver
		_, err := patient.Run(t.Context(), cordon.Shell("true"), home.Policy())
		left, _ := r.Waiting(t.Context())
		if gate(err) != cordon.GateApproval || !strings.Contains(err.Error(), "no answer came") || backend.runs+len(left) != 0 {
			t.Errorf("%d runs, %d requests left, %v", backend.runs, len(left), err)
		}
	}
}
