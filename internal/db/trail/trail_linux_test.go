package trail

import (
	"bytes"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func record(t *testing.T, s *Trail, stdout string, offer *Offer) string {
	t.Helper()
	recording, err := s.Begin(t.Context(), NewID(), Request{Args: []string{"echo", "<é>"}}, cordon.DefaultPolicy("/ws"))
	fixture.Must(t, err)
	fixture.Must(t, recording.Finish(t.Context(), cordon.Result{Status: cordon.StatusExited, Stdout: stdout}, nil, offer))
	return recording.id
}

func execute(t *testing.T, s *Trail, statement string) {
	t.Helper()
	fixture.Must(t, s.write(t.Context(), func(tx *txn) error {
		return tx.exec(statement)
	}))
}

func verify(t *testing.T, s *Trail) Verification {
	t.Helper()
	v, err := s.Verify(t.Context(), "")
	fixture.Must(t, err)
	return v
}

func TestTamperingShows(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			for statement, want := range map[string]string{
				"UPDATE events SET body = body || ' ' WHERE seq = 3":              "event 3 was changed",
				"UPDATE events SET body = 'not JSON' WHERE seq = 3":               "event 3 was changed",
				"UPDATE events SET time = '2000' WHERE seq = 2":                   "event 2 was changed",
				"DELETE FROM events WHERE seq = 3":                                "event 4 does not follow",
				"DELETE FROM events WHERE seq < 3":                                "before 3 are missing",
				"DELETE FROM events WHERE seq > 4":                                "after 4 are missing",
				"DELETE FROM events":                                              "after 0 are missing",
				"UPDATE outputs SET stdout = 'other'":                             "the output of run",
				"INSERT INTO trusted VALUES ('local', '/ws/cordon.toml', 'x')":    "no event trusts",
				"INSERT INTO outputs VALUES ('local', 999, 'other', 'x', '', '')": "has output and no outcome",
				"DELETE FROM runs WHERE seq = 3":                                  "the listing of run",
				"UPDATE policies SET body = '{}'":                                 "the policy of run",
			} {
				s := e.open(t, t.TempDir(), Options{})
				for range 3 {
					record(t, s, "out", nil)
				}
				if v := verify(t, s); !v.OK || v.Events != 6 {
					t.Fatalf("before: %+v", v)
				}
				execute(t, s, statement)
				if v := verify(t, s); v.OK || !strings.Contains(v.Problem, want) {
					t.Errorf("%s: got %+v", statement, v)
				}
				fixture.Must(t, s.Export(t.Context(), new(bytes.Buffer)))
			}
		})
	}
}

func TestTenantsAreApart(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			a, b := e.open(t, dir, Options{Tenant: "a"}), e.open(t, dir, Options{Tenant: "b"})
			id := record(t, a, "", &Offer{Payload: []byte("x"), Expires: time.Now().Add(time.Hour)})
			record(t, b, "", nil)
			_, noRun := b.Run(t.Context(), id)
			_, noOffer := b.Begin(t.Context(), NewID(), Request{Elevates: id}, cordon.Policy{})
			if !errors.Is(noRun, ErrNoRun) || !errors.Is(noOffer, ErrNoOffer) {
				t.Errorf("got %v and %v", noRun, noOffer)
			}
			_, err := b.Prune(t.Context(), time.Now())
			fixture.Must(t, err)
			if _, err := a.Offer(t.Context(), id); err != nil || verify(t, a).Events != 2 || !verify(t, a).OK || !verify(t, b).OK {
				t.Errorf("pruning one tenant touched the other: %v", err)
			}
		})
	}
}

func TestAnOfferIsSpentOnce(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			id := record(t, e.open(t, dir, Options{}), "", &Offer{Payload: []byte("x"), Expires: time.Now().Add(time.Hour)})
			var won atomic.Int32
			var all sync.WaitGroup
			for range 8 {
				s := e.open(t, dir, Options{})
				all.Go(func() {
					recording, err := s.Begin(t.Context(), NewID(), Request{Elevates: id}, cordon.Policy{})
					if err == nil {
						won.Add(1)
						err = recording.Fail(t.Context(), errors.New("ended"))
					}
					if err != nil && !errors.Is(err, ErrNoOffer) {
						t.Error(err)
					}
				})
			}
			if all.Wait(); won.Load() != 1 {
				t.Errorf("%d won", won.Load())
			}
		})
	}
}

func TestAnOfferCannotBeMovedOrExtended(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s := e.open(t, t.TempDir(), Options{})
			id := record(t, s, "", &Offer{Payload: []byte("terms"), Expires: time.Now().Add(time.Hour)})
			if offer, err := s.Offer(t.Context(), id); string(offer.Payload) != "terms" {
				t.Fatal(err)
			}
			execute(t, s, "INSERT INTO offers SELECT 'other', tenant, expires, sealed FROM offers")
			execute(t, s, "UPDATE offers SET expires = expires + 1 WHERE run != 'other'")
			for _, run := range []string{id, "other"} {
				if _, err := s.Offer(t.Context(), run); err == nil {
					t.Errorf("%s opened", run)
				}
			}
		})
	}
}

func TestStoredOutputIsBounded(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s := e.open(t, t.TempDir(), Options{OutputPerStream: 200, OutputTotal: 500})
			var ids []string
			for range 4 {
				ids = append(ids, record(t, s, strings.Repeat("x", 1000), nil))
			}
			for i, id := range ids {
				run, err := s.Run(t.Context(), id)
				if kept := i >= 2; err != nil || !run.Truncated || run.OutputDropped == kept || (run.Stdout != "") != kept || len(run.Stdout) > 200 {
					t.Errorf("run %d: %+v, %v", i, run.Result, err)
				}
			}
			if v := verify(t, s); !v.OK {
				t.Error(v.Problem)
			}
		})
	}
}

func TestPruneStopsAtARunThatIsGoing(t *testing.T) {
	t.Parallel()
	for name, e := range engines() {
		t.Run(name, func(t *testing.T) {
			s := e.open(t, t.TempDir(), Options{})
			fixture.Must(t, s.Trust(t.Context(), "/ws/\xff/cordon.toml", []byte("pinned")))
			record(t, s, "old", nil)
			going, err := s.Begin(t.Context(), NewID(), Request{}, cordon.Policy{})
			fixture.Must(t, err)
			for _, want := range []int64{3, 0} {
				if pruned, err := s.Prune(t.Context(), time.Now()); pruned.Events != want || !verify(t, s).OK {
					t.Fatalf("pruned %+v: %v", pruned, err)
				}
			}
			fixture.Must(t, going.Finish(t.Context(), cordon.Result{Status: cordon.StatusExited}, nil, nil))
			if runs, err := s.Runs(t.Context(), 0); len(runs) != 1 || runs[0].Status != cordon.StatusExited {
				t.Errorf("got %+v and %v", runs, err)
			}
			if pruned, err := s.Prune(t.Context(), time.Now()); pruned.Events != 3 || !verify(t, s).OK {
				t.Errorf("pruned %+v: %v", pruned, err)
			}
		})
	}
}
