package service

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// A Run is one that this server has accepted.
type Run struct {
	ID string
	// Done is closed once Result and Err are set, as a runner returns them, and the run is on record.
	Done   chan struct{}
	Result *cordon.Result
	Err    error

	tenant     *Tenant
	submission Submission
	accepted   *trail.Accepted
	cancel     context.CancelFunc
	log        *log
	hasTurn    atomic.Bool
	followed   atomic.Bool
	// ids has those of its further attempts too, and unlist takes each off the peers' list.
	ids    []string
	unlist []func()
	expiry *time.Timer
}

// Cancel ends the run, or keeps it from starting.
func (r *Run) Cancel() { r.cancel() }

// A run that someone may follow stays at hand for a while after its end.
const (
	keepEnded = 30 * time.Second
	maxEnded  = 32
)

func (t *Tenant) enlist(r *Run, id string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.runs[id] == nil {
		t.runs[id] = r
		r.ids = append(r.ids, id)
		r.unlist = append(r.unlist, t.offerToPeers(id, r))
	}
}

// dismiss frees a run's place in the queue before anyone learns of its end.
func (t *Tenant) dismiss(r *Run, ran bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.leaveQueue(r.submission.Workspace)
	r.submission = Submission{}
	close(r.Done)
	r.log.end()
	if !ran || r.accepted == nil && !r.followed.Load() {
		t.forget(r)
		return
	}
	t.ended = append(t.ended, r)
	if len(t.ended) > maxEnded {
		t.forget(t.ended[0])
	}
	r.expiry = time.AfterFunc(keepEnded, func() {
		t.mu.Lock()
		defer t.mu.Unlock()
		t.forget(r)
	})
}

func (t *Tenant) forget(r *Run) {
	for i, id := range r.ids {
		delete(t.runs, id)
		r.unlist[i]()
	}
	if r.expiry != nil {
		r.expiry.Stop()
	}
	r.ids = nil
	t.ended = slices.DeleteFunc(t.ended, func(other *Run) bool { return other == r })
}

// Held returns the run with this whole ID if this server has it at hand.
func (t *Tenant) Held(id string) *Run {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.runs[id]
}

// Recorded returns the tenant's run with this ID, or with an ID that starts so.
func (t *Tenant) Recorded(ctx context.Context, id string) (trail.Run, error) {
	run, err := t.Trail.Run(ctx, id)
	if errors.Is(err, trail.ErrNoRun) {
		err = refusal(ErrNotFound, "GET /v1/runs lists them", "no single run has the id %.80q", id)
	}
	return run, err
}

// Going reports whether a recorded run has yet to reach a final state.
func Going(run trail.Run) bool {
	return run.Status == trail.StatusQueued || run.Status == trail.StatusRunning
}

// Await returns a run's record once that is final, whichever server has the run.
func (t *Tenant) Await(ctx context.Context, id string) (trail.Run, error) {
	for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
		run, err := t.Recorded(ctx, id)
		if err != nil || !Going(run) {
			return run, err
		}
		var done chan struct{}
		if held := t.Held(run.ID); held != nil && pause > 10*time.Millisecond && !isClosed(held.Done) {
			done = held.Done
		}
		select {
		case <-ctx.Done():
			return run, ctx.Err()
		case <-done:
		case <-time.After(pause):
		}
	}
}

func isClosed(c chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// Cancel ends a run on whichever server has it, and returns its final record.
func (t *Tenant) Cancel(ctx context.Context, id string) (trail.Run, error) {
	run, err := t.Recorded(ctx, id)
	if err != nil {
		return run, err
	}
	if t.Elsewhere(run) {
		return run, refusal(ErrConflict, "stop it there", "run %s was started by another process", run.ID)
	}
	if held := t.Held(run.ID); held != nil {
		held.Cancel()
	} else if Going(run) {
		// If its server is dead, the record says so soon.
		if _, err := t.askPeer(ctx, run.ID, peerRequest{Cancel: true}); err != nil {
			ctx, cancel := context.WithTimeout(ctx, peerTimeout)
			defer cancel()
			if run, err := t.Await(ctx, run.ID); err == nil {
				return run, nil
			}
			return run, refusal(ErrDraining, "send it again in a moment", "the server that has run %s does not answer", run.ID)
		}
	}
	return t.Await(ctx, run.ID)
}
