package trail

import (
	"bytes"
	"errors"
	"os"
	"syscall"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyTheOutcomeOfARunThatNoServerAcceptedIsLeftUnsynced(t *testing.T) {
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

	refused, err := trail.Begin(ctx, "refused", Request{Args: []string{"true"}}, cordon.Policy{})
	fixture.Must(t, err)
	fixture.Must(t, refused.Fail(ctx, cordon.GatePolicy.Refuse("", "no")))
	expect("a backend's refusal", full)

	accepted, _, err := trail.Accept(ctx, Acceptance{ID: "served"})
	fixture.Must(t, err)
	defer accepted.Release()
	expect("an acceptance", full)
	run("served", full)
}

func TestNoHashIsGivenOutBeforeItsEventIsOnDisk(t *testing.T) {
	ctx, trail := t.Context(), New(t.TempDir(), Options{})
	defer trail.Close()
	run := func() {
		recording, err := trail.Begin(ctx, NewID(), Request{Args: []string{"true"}}, cordon.Policy{})
		fixture.Must(t, err)
		fixture.Must(t, recording.Finish(ctx, cordon.Result{Status: cordon.StatusExited}, nil, nil))
	}
	run()
	defer func(original func(*os.File) error) { syncFile = original }(syncFile)

	// A run that ends just after the sync is left out.
	syncFile = func(log *os.File) error {
		defer run()
		return log.Sync()
	}
	verified, err := trail.Verify(ctx, "")
	if err != nil || !verified.OK || verified.Events != 2 {
		t.Errorf("verified %+v, %v", verified, err)
	}
	var exported bytes.Buffer
	fixture.Must(t, trail.Export(ctx, &exported))
	if lines := bytes.Count(exported.Bytes(), []byte("\n")); lines != 4 {
		t.Errorf("exported %d events, not 4", lines)
	}

	syncFile = func(*os.File) error { return syscall.EIO }
	verified, err = trail.Verify(ctx, "")
	if !errors.Is(err, syscall.EIO) || verified.Head != "" {
		t.Errorf("with a failing disk, verified %+v, %v", verified, err)
	}
	exported.Reset()
	if err := trail.Export(ctx, &exported); !errors.Is(err, syscall.EIO) || exported.Len() > 0 {
		t.Errorf("with a failing disk, exported %s, %v", &exported, err)
	}
}
