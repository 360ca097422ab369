package service

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"time"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// Peers carries questions between the servers of a fleet. Only the one that
// accepted a run has its output so far, and can cancel it.
type Peers interface {
	Ready() error
	Serve(topic string, answer func(request []byte) []byte) (stop func(), err error)
	Ask(ctx context.Context, topic string, request []byte) ([]byte, error)
}

const (
	// pageWait is how long a follower waits before it gets an empty page.
	pageWait = 5 * time.Second
	// peerTimeout is longer than it takes for a dead server's runs to show as interrupted.
	peerTimeout = 30 * time.Second
)

// A peerRequest asks another server for a run's output past an offset, or to cancel the run.
type peerRequest struct {
	Tenant string `json:"tenant"`
	Cancel bool   `json:"cancel,omitempty"`
	After  int64  `json:"after,omitempty"`
}

func (t *Tenant) offerToPeers(id string, r *Run) (stop func()) {
	if t.service.Peers == nil {
		return func() {}
	}
	stop, err := t.service.Peers.Serve("run."+id, func(request []byte) []byte {
		var e peerRequest
		var page Page
		switch {
		case json.Unmarshal(request, &e) != nil || e.Tenant != t.Name:
			return nil
		case e.Cancel:
			r.Cancel()
		default:
			page = r.read(context.Background(), e.After)
		}
		answer, _ := json.Marshal(page)
		return answer
	})
	if err != nil {
		t.service.Telemetry.Log.Warn("other servers cannot follow or cancel a run", "run", id, "error", err)
		return func() {}
	}
	return stop
}

func (t *Tenant) askPeer(ctx context.Context, id string, e peerRequest) (page Page, err error) {
	if t.service.Peers == nil {
		return page, errors.New("this server has no peers")
	}
	ctx, cancel := context.WithTimeout(ctx, 2*pageWait)
	defer cancel()
	e.Tenant = t.Name
	request, _ := json.Marshal(e)
	answer, err := t.service.Peers.Ask(ctx, "run."+id, request)
	if err == nil {
		err = json.Unmarshal(answer, &page)
	}
	return page, err
}

func (r *Run) read(ctx context.Context, after int64) Page {
	r.followed.Store(true)
	ctx, cancel := context.WithTimeout(ctx, pageWait)
	defer cancel()
	return r.log.read(ctx, after)
}

// Follow sends a run's output past an offset, as it is written, until the run has
// ended. A page may be empty. Live output is not redacted.
func (r *Run) Follow(ctx context.Context, after int64, send func(Page) error) error {
	return follow(ctx, after, send, func(after int64) Page { return r.read(ctx, after) })
}

// Consume is [Run.Follow] for the client that submitted the run.
func (r *Run) Consume(ctx context.Context, after int64, send func(Page) error) error {
	return follow(ctx, after, send, func(after int64) Page {
		r.log.consume(after)
		return r.read(ctx, after)
	})
}

// Abandon says that the client that submitted the run reads no more of it.
func (r *Run) Abandon() { r.log.consume(math.MaxInt64) }

// Follow is [Run.Follow] on whichever server has the run. Once none has it, the output is what the record keeps.
func (t *Tenant) Follow(ctx context.Context, run trail.Run, after int64, send func(Page) error) error {
	if held := t.Held(run.ID); held != nil {
		return held.Follow(ctx, after, send)
	}
	return follow(ctx, after, send, func(after int64) Page {
		if page, err := t.askPeer(ctx, run.ID, peerRequest{After: after}); err == nil {
			return page
		}
		now, err := t.Recorded(ctx, run.ID)
		if err == nil && !Going(now) {
			return stored(now, after)
		}
		select { // its server or the store may come back
		case <-ctx.Done():
		case <-time.After(time.Second / 2):
		}
		return Page{}
	})
}

// stored has nothing for a follower who has seen some already, as the record's offsets are others.
func stored(run trail.Run, after int64) Page {
	page := Page{Last: true}
	if after > 0 {
		return page
	}
	var recipe struct {
		Order [][2]int `json:"order"`
	}
	_ = json.Unmarshal(run.Recipe, &recipe) // with no order, all of stdout comes first
	var end int64
	for _, piece := range capture.Interleave([2]string{run.Stdout, run.Stderr}, recipe.Order, run.Truncated) {
		end += int64(len(piece.Text))
		page.Chunks = append(page.Chunks, Chunk{Stream: []string{"stdout", "stderr"}[piece.Stream], Text: piece.Text, End: end})
	}
	return page
}

func follow(ctx context.Context, after int64, send func(Page) error, next func(after int64) Page) error {
	for ctx.Err() == nil {
		page := next(after)
		if err := send(page); err != nil || page.Last {
			return err
		}
		if n := len(page.Chunks); n > 0 {
			after = page.Chunks[n-1].End
		}
	}
	return ctx.Err()
}
