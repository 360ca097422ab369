package runner

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

type brokenBackend struct{ err error }

func (b brokenBackend) Prepare(context.Context, cordon.Command, cordon.Policy) (cordon.Prepared, error) {
	return nil, b.err
}

func TestAFailureIsRecordedWithoutItsSecrets(t *testing.T) {
	home, _, r := setUp(t)
	r.Backend = brokenBackend{fmt.Errorf("worker: %w", &cordon.Failure{Kind: cordon.FailureLost, Message: "it said PASSWORD=hunter22 last", MayHaveRun: true})}
	_, runErr := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
	runs, err := r.trail().Runs(t.Context(), 0)
	fixture.Must(t, err)
	want := cordon.Failure{Kind: cordon.FailureLost, Message: "it said PASSWORD=[redacted] last", MayHaveRun: true}
	if run := runs[0]; runErr == nil || run.Status != trail.StatusLost || *run.Failure != want || run.Error.Message != "worker: "+want.Error() {
		t.Errorf("got %v, %+v and %+v", runErr, run.Failure, run.Error)
	}
}

func TestARunCanceledDuringSetUpIsKnownByItsErrorsType(t *testing.T) {
	home, _, r := setUp(t)
	for cause, canceled := range map[error]bool{
		fmt.Errorf("%w while copying", context.Canceled):                         true,
		errors.New("no folder named context canceled"):                           false,
		errors.Join(&cordon.Failure{Kind: cordon.FailureLost}, context.Canceled): false,
	} {
		r.Backend = brokenBackend{cause}
		_, runErr := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
		runs, err := r.trail().Runs(t.Context(), 1)
		fixture.Must(t, err)
		if !errors.Is(runErr, cause) || (runs[0].Status == cordon.StatusCanceled) != canceled {
			t.Errorf("%v: got %v and %s", cause, runErr, runs[0].Status)
		}
	}
}
