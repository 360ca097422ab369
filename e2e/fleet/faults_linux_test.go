package fleet

import (
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/fleettest"
)

// occupy fills every slot of every worker, and returns the runs' IDs by name.
func (r *rig) occupy(t *testing.T, prefix string) map[string]string {
	t.Helper()
	ids := map[string]string{}
	for i := range workers * slotsEach {
		name := fmt.Sprint(prefix, "-held-", i)
		ids[name] = accept(t, []client{r.a, r.b}[i%2].Keyed(name), r.witness.held(name))
	}
	for name := range ids {
		r.witness.awaitCall(t, name)
	}
	return ids
}

// enqueue adds runs at both servers, and returns their IDs by name.
func (r *rig) enqueue(t *testing.T, prefix string) map[string]string {
	t.Helper()
	ids := map[string]string{}
	for i := range 4 {
		name := fmt.Sprint(prefix, "-queued-", i)
		ids[name] = accept(t, []client{r.a, r.b}[i%2].Keyed(name), r.witness.command(name))
	}
	return ids
}

func (r *rig) releaseAll(held map[string]string) {
	for name := range held {
		r.witness.release(name)
	}
}

func (r *rig) allSucceed(t *testing.T, ids map[string]string) {
	t.Helper()
	for name, id := range ids {
		final(t, r.b, id).must(t, name)
	}
}

// retry sends again what occupy sent, which must be answered as lost and not run.
func (r *rig) retry(t *testing.T, c client, name string) {
	t.Helper()
	id := accept(t, c.Keyed(name), r.witness.command(name))
	if events := fleettest.Call[string](t, c, "GET /v1/runs/"+id+"/output", nil); !strings.Contains(events, `"kind":"lost"`) || !strings.Contains(events, `"may_have_run":true`) {
		t.Errorf("%s is answered with %s", name, events)
	}
}

func (r *rig) killWorker(t *testing.T) {
	held := r.occupy(t, "worker")
	queued := r.enqueue(t, "worker")
	r.workers[0].Kill()
	var lost []string
	fixture.Await(t, "its commands to end with it", func() bool {
		lost = slices.DeleteFunc(slices.Collect(maps.Keys(held)), r.witness.holds)
		return len(lost) == slotsEach
	})
	r.releaseAll(held)
	r.allSucceed(t, queued)
	for _, name := range lost {
		if got := final(t, r.b, held[name]); got.Status != "lost" || got.Failure == nil || !got.Failure.MayHaveRun {
			t.Errorf("%s: %s", name, fixture.JSON(got))
		}
		r.retry(t, r.a, name)
		delete(held, name)
	}
	r.allSucceed(t, held)
	r.workers[0].Start()
}

func (r *rig) killServer(t *testing.T) {
	held := r.occupy(t, "server")
	queued := r.enqueue(t, "server")
	r.a.Server.Kill()
	// The even ones were a's.
	ofA := func(name string) bool { return name[len(name)-1]%2 == 0 }
	for name := range held {
		if !ofA(name) {
			r.witness.release(name)
		}
	}
	for _, ids := range []map[string]string{held, queued} {
		for name, id := range ids {
			if got := final(t, r.b, id); !ofA(name) {
				got.must(t, name)
			} else if got.Status != "interrupted" {
				t.Errorf("%s: %s", name, fixture.JSON(got))
			}
		}
	}
	r.a.Server.Start()
	for name := range held {
		if r.witness.awaitHangUp(t, name); ofA(name) { // a worker ends a run that nobody waits for
			r.retry(t, r.a, name)
		}
	}
	for name := range queued {
		if ofA(name) && len(r.witness.seen()[name]) > 0 {
			t.Errorf("%s ran with its server dead", name)
		}
	}
}

func (r *rig) restartNATS(t *testing.T) {
	held := r.occupy(t, "nats")
	queued := r.enqueue(t, "nats")
	r.NATS.Stop()
	awaitReady(t, false, r.a, r.b)
	meanwhile := r.enqueue(t, "no-nats")
	r.releaseAll(held) // their results have no way back yet
	for name := range held {
		r.witness.awaitHangUp(t, name)
	}
	r.NATS.Restart()
	awaitReady(t, true, r.a, r.b)
	for _, ids := range []map[string]string{held, queued, meanwhile} {
		r.allSucceed(t, ids)
	}
}

func (r *rig) restartPostgres(t *testing.T) {
	// With every slot taken no run is between its record and its start, so any call from here on is one too many.
	held := r.occupy(t, "store")
	queued := r.enqueue(t, "store")
	waited := map[string]bool{}
	for name, id := range queued {
		waited[name] = fleettest.Call[record](t, r.a, "GET /v1/runs/"+id, nil).Status == "running" // it lacks only a worker
	}
	r.Postgres.Stop()
	down := time.Now()
	awaitReady(t, false, r.a, r.b)
	r.releaseAll(held)
	for _, c := range []client{r.a, r.b} {
		expect(t, c, "POST /v1/runs", body{"command": r.witness.command("unrecorded")}, http.StatusServiceUnavailable)
	}
	time.Sleep(3 * time.Second) // room for a wrong start; nothing has to happen in it
	for name, calls := range r.witness.seen() {
		if calls[len(calls)-1].After(down) {
			t.Errorf("%s started while the store was down", name)
		}
	}
	r.Postgres.Restart()
	awaitReady(t, true, r.a, r.b)
	r.allSucceed(t, held) // their ends are recorded late
	for name, id := range queued {
		// One whose start was being written at the crash is refused, and the others have waited.
		if got := final(t, r.a, id); waited[name] || len(r.witness.seen()[name]) > 0 {
			got.must(t, name)
		}
	}
}

func (r *rig) drain(t *testing.T) {
	held := r.occupy(t, "drain")
	queued := r.enqueue(t, "drain")
	r.a.Server.Terminate()
	r.workers[1].Terminate()
	awaitReady(t, false, r.a)
	r.releaseAll(held)
	r.allSucceed(t, held)
	r.allSucceed(t, queued)
	for _, p := range []*fleettest.Process{r.a.Server, r.workers[1]} {
		p.Wait()
		p.Start()
	}
}
