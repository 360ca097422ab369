package runner

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/startup"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A yielder is a spy that has the record deferred.
type yielder struct {
	*spy
	onPrepare func(context.Context)
}

func (yielder) Yields() {}

func (y yielder) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	y.onPrepare(ctx)
	return y.spy.Prepare(ctx, cmd, policy)
}

func TestADeferredRecordComesAtAYieldOrTheLimitAndAlwaysBeforeTheCommand(t *testing.T) {
	defer func(original func() int) { numCPU = original }(numCPU)
	numCPU = func() int { return 2 }
	// The clock is synctest's, so these take no time.
	for name, c := range map[string]struct {
		prepare func(context.Context)
		listed  int
	}{
		"a yield":          {startup.Yield, 1},
		"the limit":        {func(context.Context) { time.Sleep(longestDeferral) }, 1},
		"before the limit": {func(context.Context) { time.Sleep(longestDeferral - 1) }, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			home, backend, r := setUp(t)
			expect := func(when string, want int) {
				runs, err := r.trail().Runs(t.Context(), 0)
				if err != nil || len(runs) != want {
					t.Errorf("%s: %d runs are listed %s, not %d: %v", name, len(runs), when, want, err)
				}
			}
			backend.onRun = func() { expect("at the start", 1) }
			r.Backend = yielder{backend, func(ctx context.Context) {
				c.prepare(ctx)
				synctest.Wait()
				expect("during the set-up", c.listed)
			}}
			_, err := r.Run(t.Context(), cordon.Shell("true"), home.Policy())
			fixture.Must(t, err)
		})
	}
}
