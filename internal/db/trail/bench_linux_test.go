package trail

import (
	"errors"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func measureBoth(b *testing.B, measure func(*testing.B, *Trail)) {
	b.Helper()
	for _, on := range [][2]string{{"sqlite", ""}, {"postgres", shared.NewDatabase(b)}} {
		b.Run(on[0], func(b *testing.B) {
			s := connect(on[1], b.TempDir(), time.Minute, Options{})
			defer s.Close()
			fixture.Must(b, s.Ping(b.Context()))
			b.ResetTimer()
			measure(b, s)
		})
	}
}

// One operation is a run's three durable writes.
func Benchmark64Writers(b *testing.B) {
	measureBoth(b, func(b *testing.B, s *Trail) {
		b.Helper()
		var started atomic.Int64
		together(64, func(int) {
			for started.Add(1) <= int64(b.N) {
				id, request := NewID(), Request{Args: []string{"true"}}
				held, _, err := s.Accept(b.Context(), Acceptance{ID: id, Key: id, Request: request})
				fixture.Must(b, err)
				recording, err := s.Begin(b.Context(), id, request, cordon.DefaultPolicy("/ws"))
				fixture.Must(b, err)
				fixture.Must(b, recording.Finish(b.Context(), cordon.Result{Status: cordon.StatusExited, Stdout: "out"}, nil, nil))
				held.Release()
			}
		})
	})
}

// Half a million runs in the last day, one in twenty restricted. They are copies, so the chain does not verify.
func BenchmarkAMillionEvents(b *testing.B) {
	measureBoth(b, func(b *testing.B, s *Trail) {
		b.Helper()
		ctx, since := b.Context(), time.Now().Add(-24*time.Hour)
		recording, err := s.Begin(ctx, "first", Request{Args: []string{"true"}}, cordon.DefaultPolicy("/ws"))
		fixture.Must(b, err)
		fixture.Must(b, recording.Finish(ctx, exited, nil, nil))
		id, numbers := "'r' || i", "WITH RECURSIVE n(i) AS (SELECT CAST(1 AS bigint) UNION ALL SELECT i + 1 FROM n WHERE i < 500000) "
		if s.db.dialect != nil {
			id = "('r' || i)::bytea"
		}
		fixture.Must(b, s.write(ctx, func(tx *txn) error {
			tx.bulk()
			return errors.Join(
				tx.exec(numbers+"INSERT INTO events SELECT tenant, seq + 2 * i, time, kind, "+id+", body, prev, hash FROM n, events WHERE run = 'first'"),
				tx.exec(numbers+"INSERT INTO runs SELECT tenant, time - (500001 - i) * 170000, seq + 2 * i, "+id+
					", status, 0, CASE WHEN i % 20 = 0 THEN 1 ELSE 0 END, '/ws', 'sh -c go test ./internal/...', ? FROM n, runs WHERE id = 'first'", `["read","/x","hidden"]`+"\n"))
		}))
		search := func(f Filter) func() (any, error) {
			f.Limit = 50
			return func() (any, error) { return s.Search(ctx, f) }
		}
		for name, query := range map[string]func() (any, error){
			"run":         func() (any, error) { return s.Run(ctx, "fir") },
			"page":        search(Filter{Before: "r250000"}),
			"status":      search(Filter{Status: StatusLost}),
			"interrupted": search(Filter{Status: StatusInterrupted}),
			"no-match":    search(Filter{Text: "absent"}),
			"stats":       func() (any, error) { return s.Stats(ctx, since, time.Hour) },
		} {
			b.Run(name, func(b *testing.B) {
				for b.Loop() {
					_, err := query()
					fixture.Must(b, err)
				}
			})
		}
	})
}
