package fleet

import (
	"fmt"
	"net/http"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/fleettest"
)

type (
	body   = fleettest.Body
	client = fleettest.Client
)

const (
	workers   = 3
	slotsEach = 2
)

type rig struct {
	*fleettest.Site
	// a and b are one tenant's admin, at each server.
	a, b    client
	workers []*fleettest.Process
	witness *witness
	stream  *stream
}

// One fleet goes through it all, so each part also shows that it has got over those before.
func TestFleet(t *testing.T) {
	t.Parallel()
	r := &rig{Site: fleettest.Fleet(t), witness: newWitness(t)}
	allowed := "--allow-host=" + r.witness.address
	token := r.Token("acme", "admin")
	r.a, r.b = client{Server: r.Server(allowed), Token: token}, client{Server: r.Server(allowed), Token: token}
	for range workers {
		r.workers = append(r.workers, r.Worker(allowed, fmt.Sprint("--max-runs=", slotsEach)))
	}

	t.Run("files", r.files)
	t.Run("follow and cancel", r.followAndCancel)
	t.Run("elevation", r.elevation)
	t.Run("one key at both", r.oneKey)
	t.Run("preview", r.preview)
	t.Run("skill", r.skill)
	t.Run("tenants", r.tenants)

	r.stream = r.startStream(t)
	goOn := func(survived bool) {
		if !survived {
			t.FailNow()
		}
		r.stream.awaitProgress(t)
	}
	r.stream.awaitProgress(t)
	goOn(t.Run("a worker is killed", r.killWorker))
	goOn(t.Run("a server is killed", r.killServer))
	goOn(t.Run("NATS restarts", r.restartNATS))
	goOn(t.Run("PostgreSQL restarts", r.restartPostgres))
	goOn(t.Run("a server and a worker drain", r.drain))
	r.stream.stop()
	t.Run("the books balance", r.books)
	r.Stop()
}

// A record is a run's result or its record.
type record struct {
	cordon.Result
	Failure *cordon.Failure
}

func run(t *testing.T, c client, request body) record {
	t.Helper()
	return fleettest.Call[record](t, c, "POST /v1/runs", request)
}

// accept returns the ID of a run that has been accepted.
func accept(t *testing.T, c client, command string) string {
	t.Helper()
	return run(t, c, body{"command": command, "async": true}).ID
}

func final(t *testing.T, c client, id string) record {
	t.Helper()
	got := fleettest.Call[record](t, c, "GET /v1/runs/"+id+"?wait_seconds=60", nil)
	if got.Status == "queued" || got.Status == "running" {
		t.Fatalf("run %s is still %s", id, got.Status)
	}
	return got
}

func (r record) must(t *testing.T, stdout string) {
	t.Helper()
	if r.Status != cordon.StatusExited || r.ExitCode != 0 || r.Stdout != stdout {
		t.Errorf("want %q and success, got %s", stdout, fixture.JSON(r))
	}
}

func expect(t *testing.T, c client, route string, request any, status int) {
	t.Helper()
	if got := c.Send(t.Context(), route, request); got.Status != status {
		t.Errorf("%s: want %d, got %v", route, status, got)
	}
}

func awaitReady(t *testing.T, ready bool, servers ...client) {
	t.Helper()
	want := http.StatusServiceUnavailable
	if ready {
		want = http.StatusOK
	}
	for _, c := range servers {
		fixture.Await(t, fmt.Sprint("/readyz to answer ", want), func() bool { return c.Send(t.Context(), "GET /readyz", nil).Status == want })
		expect(t, c, "GET /healthz", nil, http.StatusOK)
	}
}
