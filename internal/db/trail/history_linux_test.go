package trail

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAnAcceptedRunIsQueuedUntilItMovesOn(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir, ctx := t.TempDir(), t.Context()
			s, other := e.open(t, dir, Options{}), e.open(t, dir, Options{})
			begun, refused, canceled, dropped := accept(t, s, "begun"), accept(t, s, "refused"), accept(t, s, "canceled"), accept(t, s, "dropped")
			finds(t, other, Filter{Status: StatusQueued}, "dropped", "canceled", "refused", "begun")
			if pruned, err := other.Prune(ctx, time.Now().Add(time.Hour)); pruned.Events != 0 || err != nil || get(t, other, "beg").By != "me" {
				t.Errorf("pruned %+v: %v", pruned, err)
			}

			recording := begin(t, s, "begun", "real")
			fixture.Must(t, errors.Join(begun.Cancel(ctx), s.Refuse(ctx, "refused", Request{}, &cordon.Refusal{}), refused.Cancel(ctx), canceled.Cancel(ctx)))
			dropped.Release()
			dropped.Release()
			for id, want := range map[string]cordon.Status{"begun": StatusRunning, "refused": StatusRefused, "canceled": cordon.StatusCanceled, "dropped": StatusInterrupted} {
				finds(t, other, Filter{Status: want}, id)
				if run := get(t, other, id); run.Status != want || run.ExitCode != nil {
					t.Errorf("%s: got %+v", id, run)
				}
			}
			for _, id := range []string{"begun", "canceled"} {
				if _, err := s.Begin(ctx, id, Request{}, cordon.Policy{}); !errors.Is(err, errRecorded) {
					t.Errorf("%s began again: %v", id, err)
				}
			}
			fixture.Must(t, recording.Finish(ctx, exited, nil, nil))
			finds(t, other, Filter{Text: "real", Status: cordon.StatusExited}, "begun")
			hasEvents(t, other, 8)
		})
	}
}

func TestAKeyIsAcceptedOnce(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			var all []*Trail
			for range 4 {
				all = append(all, e.open(t, dir, Options{}))
			}
			try := func(s *Trail) (id string, fresh bool) {
				id = NewID()
				held, earlier, err := s.Accept(t.Context(), Acceptance{ID: id, Key: "k\x00\xff", Digest: "of " + id})
				if err != nil || held == nil && earlier.Digest != "of "+earlier.ID {
					t.Errorf("got %+v and %v", earlier, err)
				}
				if held == nil {
					return earlier.ID, false
				}
				held.Release()
				return id, true
			}
			ids := make([]string, 16)
			together(len(ids), func(i int) { ids[i], _ = try(all[i%len(all)]) })
			finds(t, all[0], Filter{}, slices.Compact(ids)...)
			hasEvents(t, all[0], 1)
			_, theirs := try(all[0].ForTenant("other", dir))
			execute(t, all[0], "UPDATE run_keys SET expires = expires - 24 * 3600 * 1000")
			if _, later := try(all[0]); !theirs || !later {
				t.Errorf("accepted for another tenant: %v; a day later: %v", theirs, later)
			}
		})
	}
}

func TestTheCallersIDIsGivenOnce(t *testing.T) {
	ctx := WithCaller(t.Context(), "id", "me")
	if got := fmt.Sprintln(TakeCaller(t.Context())) + fmt.Sprintln(TakeCaller(ctx)) + fmt.Sprintln(TakeCaller(ctx)); got != " \nid me\n me\n" {
		t.Errorf("got %q", got)
	}
}

func TestSearchAndStats(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s, ctx := e.open(t, t.TempDir(), Options{}), t.Context()
			denied := cordon.Result{Status: cordon.StatusExited, ExitCode: 1, Restricted: true}
			for i := range 12 {
				denied.Denials = append(denied.Denials, cordon.Denial{Op: "read", Target: fmt.Sprint("/", i), Rule: "hidden"})
			}
			once := denied
			once.ExitCode, once.Denials = 0, []cordon.Denial{denied.Denials[7], denied.Denials[7]}
			lost := &cordon.Failure{Kind: cordon.FailureLost, Message: "gone", MayHaveRun: true}
			fixture.Must(t, errors.Join(
				begin(t, s, "a", "Make", "100%_").Finish(ctx, exited, nil, nil),
				begin(t, s, "b", "cat").Finish(ctx, denied, nil, nil),
				begin(t, s, "c", "make", "100 x").Finish(ctx, once, nil, nil),
				begin(t, s, "d").Fail(ctx, lost),
				begin(t, s, "e").Fail(ctx, &cordon.Failure{Kind: cordon.FailureLate})))
			accept(t, s, "f").Release()
			defer accept(t, s, "g").Release()

			finds(t, s, Filter{Limit: 2}, "g", "f")
			finds(t, s, Filter{Limit: 2, Before: "f"}, "e", "d")
			finds(t, s, Filter{Before: "a"})
			finds(t, s, Filter{Text: "mAKE 100"}, "c", "a")
			finds(t, s, Filter{Text: "100%"}, "a")
			for _, typed := range []string{"make '100 x' ", "make ‘100 x’", `"make 100 x"`} {
				finds(t, s, Filter{Text: typed}, "c")
			}
			finds(t, s, Filter{Failed: true}, "f", "e", "d", "b")
			finds(t, s, Filter{Workspace: "/ws/b"}, "b")
			finds(t, s, Filter{Restricted: true}, "c", "b")
			finds(t, s, Filter{Since: get(t, s, "e").Time}, "g", "f", "e")
			finds(t, s, Filter{Status: StatusLost}, "d")
			finds(t, s, Filter{Status: StatusFailed}, "e")
			finds(t, s, Filter{Status: StatusInterrupted, Limit: 1}, "f")
			if _, err := s.Search(ctx, Filter{Before: "z"}); !errors.Is(err, ErrNoRun) || *get(t, s, "d").Failure != *lost {
				t.Errorf("got %v and %+v", err, get(t, s, "d"))
			}

			since := get(t, s, "a").Time.Add(-time.Hour)
			stats, err := s.Stats(ctx, since, time.Hour)
			if err != nil || !slices.Equal(stats.Buckets, []Bucket{{Start: since}, {since.Add(time.Hour), 7, 4, 2}}) ||
				len(stats.Denials) != 10 || stats.Denials[0] != (DenialCount{"read", "/7", "hidden", 2}) {
				t.Errorf("got %+v and %v", stats, err)
			}
			for _, step := range []time.Duration{0, time.Second} {
				if _, err := s.Stats(ctx, since, step); err == nil {
					t.Errorf("steps of %v passed", step)
				}
			}
		})
	}
}

func TestOddTextSurvives(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			const odd = "a\x00\xff\\x41'?"
			s, ctx := e.open(t, t.TempDir(), Options{Tenant: odd}), t.Context()
			fixture.Must(t, begin(t, s, "id", odd, "end").Finish(ctx, cordon.Result{Status: cordon.StatusExited, Stdout: odd}, []byte(odd), nil))
			fixture.Must(t, s.Trust(ctx, odd, []byte(odd)))
			trusted, err := s.Trusted(ctx, odd, []byte(odd))
			if run := get(t, s, "id"); run.Stdout != odd || string(run.Recipe) != odd || run.Args[0] != asRecorded(odd) || !run.Intact || !trusted || err != nil {
				t.Errorf("got %+v, %v and %v", run, trusted, err)
			}
			if _, err := s.Run(ctx, odd); !errors.Is(err, ErrNoRun) {
				t.Errorf("got %v", err)
			}
			finds(t, s, Filter{Text: odd + " end"}, "id")
			hasEvents(t, s, 3)
		})
	}
}

func TestATenantCannotTouchAnothersRecords(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			root, ctx := e.open(t, t.TempDir(), Options{OutputTotal: 100}), t.Context()
			a, b := root.ForTenant("a", t.TempDir()), root.ForTenant("b", t.TempDir())
			fixture.Must(t, begin(t, a, "same").Finish(ctx, cordon.Result{Status: cordon.StatusExited, Stdout: "of a"}, nil, &Offer{Expires: time.Now().Add(time.Hour)}))
			waiting, err := a.Wait(ctx, "asks", Offer{Payload: []byte("may I"), Expires: time.Now().Add(time.Hour)})
			fixture.Must(t, err)
			defer waiting.Close(ctx)

			stats, err := b.Stats(ctx, time.Now().Add(-time.Minute), time.Hour)
			requests, requestsErr := b.Requests(ctx)
			yes := Approval{Request: "asks", Approved: true}
			if decided := b.Decide(ctx, "same", yes, nil); stats.Buckets[0].Runs != 0 || len(requests) > 0 || !errors.Is(decided, ErrNotWaiting) {
				t.Errorf("got %+v, %q and %v", stats, requests, decided)
			}
			fixture.Must(t, errors.Join(err, requestsErr, begin(t, b, "same").Finish(ctx, exited, nil, nil)))
			if run := get(t, b, "same"); run.Stdout != "" || !run.OfferExpires.IsZero() {
				t.Errorf("got %+v", run)
			}
			for range 4 {
				record(t, b, strings.Repeat("x", 50), nil)
			}
			_, err = b.Prune(ctx, time.Now().Add(time.Hour))
			fixture.Must(t, errors.Join(err, b.Trust(ctx, "/ws/cordon.toml", nil)))
			execute(t, b, "INSERT INTO outputs VALUES ('b', 999, 'same', 'x', '', '')")
			pool := root.db.pool
			fixture.Must(t, errors.Join(b.Close(), pool.PingContext(ctx), a.Ping(ctx)))

			if run := get(t, a, "same"); run.Stdout != "of a" || run.Policy == nil || run.OfferExpires.IsZero() || verify(t, b).OK {
				t.Errorf("got %+v and %+v", run, verify(t, b))
			}
			if requests, err := a.Requests(ctx); len(requests) != 1 || err != nil || a.Decide(ctx, "same", yes, nil) != nil {
				t.Errorf("got %q and %v", requests, err)
			}
			hasEvents(t, a, 3)
		})
	}
}

func TestAnAnswerAndItsGrantReachOtherProcesses(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir, ctx, later := t.TempDir(), t.Context(), time.Now().Add(time.Hour)
			s, other := e.open(t, dir, Options{}), e.open(t, dir, Options{})
			waiting, err := s.Wait(ctx, "asks", Offer{Payload: []byte("may I"), Expires: later})
			fixture.Must(t, err)
			defer waiting.Close(ctx)
			before, beforeErr := waiting.Answer(ctx)
			yes := Approval{Request: "asks", Approved: true}
			fixture.Must(t, other.Decide(ctx, "run", yes, &Standing{ID: "asks", Workspace: "/ws", Expires: later}))
			after, afterErr := waiting.Answer(ctx)
			granted, grantedErr := s.Standing(ctx, "/ws")
			fixture.Must(t, errors.Join(beforeErr, afterErr, grantedErr, other.Revoke(ctx, "asks", "me")))
			left, err := s.Standing(ctx, "")
			if before != nil || !after.Approved || len(granted) != 1 || len(left) != 0 || err != nil || !errors.Is(other.Decide(ctx, "run", yes, nil), ErrNotWaiting) {
				t.Errorf("got %v, %v, %v, %v and %v", before, after, granted, left, err)
			}
			hasEvents(t, s, 3)
		})
	}
}

func TestRevokedTrustEndsTheOffersBeneathIt(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s, ctx := e.open(t, t.TempDir(), Options{}), t.Context()
			for _, id := range []string{"a", "ab"} {
				fixture.Must(t, begin(t, s, id).Finish(ctx, exited, nil, &Offer{Expires: time.Now().Add(time.Hour)}))
			}
			fixture.Must(t, errors.Join(s.Trust(ctx, "/ws/a/cordon.toml", nil), s.Trust(ctx, "/ws/ab/cordon.toml", []byte("pinned"))))
			for id, want := range map[string]bool{"a": true, "ab": false} {
				_, offerErr := s.Offer(ctx, id)
				if revoked, err := s.DistrustedSince(ctx, "/ws/"+id, id); revoked != want || err != nil || errors.Is(offerErr, ErrNoOffer) != want {
					t.Errorf("%s: got %v, %v and %v", id, revoked, err, offerErr)
				}
			}
		})
	}
}
