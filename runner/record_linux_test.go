package runner

import (
	"context"
	"fmt"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/fixture"
	"github.com/cordon-run/cordon/internal/trail"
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
