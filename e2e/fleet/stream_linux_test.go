package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/fleettest"
)

// A stream sends runs all the time, as a careful client does: each has a key, and goes
// to the two servers in turn until one gives an answer that is about the run.
type stream struct {
	// stop waits for the runs that have been sent.
	stop      func()
	succeeded atomic.Int64

	mu      sync.Mutex
	answers map[string]fleettest.Answer
}

func (r *rig) startStream(t *testing.T) *stream {
	t.Helper()
	s := &stream{answers: map[string]fleettest.Answer{}}
	sending, stop := context.WithCancel(t.Context())
	var all sync.WaitGroup
	s.stop = func() {
		stop()
		all.Wait()
	}
	t.Cleanup(s.stop)
	all.Go(func() {
		// Some wait for a dead server's lease, and the others go on meanwhile.
		places := make(chan struct{}, 16)
		for n := 0; sending.Err() == nil; n++ {
			select {
			case places <- struct{}{}:
				all.Go(func() {
					s.send(t.Context(), r, n)
					<-places
				})
			default:
			}
			time.Sleep(80 * time.Millisecond)
		}
	})
	return s
}

func (s *stream) send(ctx context.Context, r *rig, n int) {
	name := fmt.Sprint("stream-", n)
	// It lingers, so that a fault finds some that have had their effect and have not ended.
	request := body{"command": r.witness.command(name) + "; sleep 0.1", "workspace": "stream"}
	var answer fleettest.Answer
	for deadline := time.Now().Add(2 * time.Minute); ctx.Err() == nil && time.Now().Before(deadline); time.Sleep(100 * time.Millisecond) {
		n++
		answer = []client{r.a, r.b}[n%2].Keyed(name).Send(ctx, "POST /v1/runs", request)
		var told record
		if json.Unmarshal(answer.Body, &told) == nil && (told.ID != "" || answer.Header.Get("Retry-After") == "") {
			break
		}
	}
	if answer.Status == http.StatusOK {
		s.succeeded.Add(1)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.answers[name] = answer
}

func (s *stream) awaitProgress(t *testing.T) {
	t.Helper()
	want := s.succeeded.Load() + 20
	fixture.Await(t, "the stream's runs to succeed", func() bool { return s.succeeded.Load() >= want })
}
