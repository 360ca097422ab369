package trail

import (
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyTheEndOfARunThatNoServerAcceptedIsLeftUnsynced(t *testing.T) {
	const normal, full = 1, 2
	ctx, trail := t.Context(), New(t.TempDir(), Options{})
	defer trail.Close()
	expect := func(event string, want int) {
		t.Helper()
		var got int
		fixture.Must(t, trail.db.pool.QueryRowContext(ctx, "PRAGMA synchronous").Scan(&got))
		if got != want {
			t.Errorf("%s was committed with synchronous = %d, not %d", event, got, want)
		}
	}
	fixture.Must(t, trail.Ping(ctx))
	trail.db.pool.SetMaxOpenConns(1)
	run := func(id string, atEnd int) {
		recording, err := trail.Begin(ctx, id, Request{Args: []string{"true"}}, cordon.Policy{})
		fixture.Must(t, err)
		expect("the start of "+id, full)
		fixture.Must(t, recording.Finish(ctx, cordon.Result{Status: cordon.StatusExited}, nil, nil))
		expect("the end of "+id, atEnd)
	}
	run("first", normal)
	run("second", normal)

	accepted, _, err := trail.Accept(ctx, Acceptance{ID: "served"})
	fixture.Must(t, err)
	defer accepted.Release()
	expect("an acceptance", full)
	run("served", full)
}
