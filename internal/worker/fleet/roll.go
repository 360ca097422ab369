package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cordon-run/cordon"
)

const maxRoll = 4096

// A roll is what workers have said of themselves. They answer a call even with no free slot.
type roll struct {
	mu     sync.Mutex
	called time.Time
	// seen says when a worker last had each interpreter. Every worker has "".
	seen map[string]time.Time
}

func (r *roll) note(m *nats.Msg) {
	var interpreters []string
	if json.Unmarshal(m.Data, &interpreters) != nil { // or NATS says that nobody listens
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.seen) > maxRoll {
		clear(r.seen)
	}
	for _, name := range append(interpreters, "") {
		r.seen[name] = time.Now()
	}
}

func (r *roll) heard(interpreter string, since time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.seen[interpreter].After(since)
}

// callRoll makes one call for all who wait, and says when the last was made.
func (f *Fleet) callRoll() time.Time {
	f.roll.mu.Lock()
	defer f.roll.mu.Unlock()
	if time.Since(f.roll.called) >= f.pace.again() {
		f.roll.called = time.Now()
		_ = f.nats.PublishRequest(f.names.roll(), f.names.present(f.id), nil) // the next call makes up for it
	}
	return f.roll.called
}

// has says yes for a worker that was there a moment ago, as it may be restarting.
// It says no once some worker has answered a call, and the others have had time to.
func (f *Fleet) has(ctx context.Context, interpreter string) (bool, error) {
	for began := time.Now(); ; {
		called := f.callRoll()
		switch {
		case f.life.Err() != nil:
			return false, &cordon.Failure{Kind: cordon.FailureUnreachable, Message: errClosed.Error()}
		case f.roll.heard(interpreter, began.Add(-f.pace.silence)):
			return true, nil
		case f.roll.heard("", called) && time.Since(called) > f.pace.again()/2:
			return false, nil
		case time.Since(began) > f.pace.absent && !f.roll.heard("", began):
			return false, &cordon.Failure{Kind: cordon.FailureUnreachable, Message: f.nobody("").Error()}
		case time.Since(began) > f.pace.absent:
			return false, nil
		}
		select {
		case <-ctx.Done():
			return false, ctx.Err()
		case <-time.After(10 * time.Millisecond):
		}
	}
}

func (f *Fleet) nobody(interpreter string) error {
	if err := f.Ready(); err != nil {
		return err
	}
	if interpreter != "" {
		interpreter = fmt.Sprintf(" with %.100q", interpreter)
	}
	return fmt.Errorf("the fleet %q has had no worker%s for %v; start one with `cordon worker --nats URL`",
		f.names, interpreter, f.pace.absent)
}
