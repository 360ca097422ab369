package mcp

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

const (
	maxBackground = 16
	// maxEnded is how many ended background runs keep their result here. The record has the others.
	maxEnded = 32
)

// A background is a run that goes on after its call.
type background struct {
	*live
	sandbox string
	cancel  context.CancelFunc

	// done is closed once result and err are set.
	done   chan struct{}
	result *cordon.Result
	err    error
}

func (b *background) stop() {
	b.cancel()
	<-b.done
}

type backgrounds struct {
	mu  sync.Mutex
	all []*background
}

func (bs *backgrounds) add(b *background) error {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	ended := func(b *background) bool { return closed(b.done) }
	bs.all = slices.DeleteFunc(bs.all, func(b *background) bool { return ended(b) && !closed(b.started) })
	running := len(slices.DeleteFunc(slices.Clone(bs.all), ended))
	if running >= maxBackground {
		return cordon.GateArguments.Refuse("list_sandboxes shows them, and stop_background ends one",
			"%d runs are in the background already", maxBackground)
	}
	if i := slices.IndexFunc(bs.all, ended); len(bs.all)-running > maxEnded {
		bs.all = slices.Delete(bs.all, i, i+1)
	}
	bs.all = append(bs.all, b)
	return nil
}

func (bs *backgrounds) list() []*background {
	bs.mu.Lock()
	defer bs.mu.Unlock()
	return slices.Clone(bs.all)
}

func (bs *backgrounds) find(id string) *background {
	for _, b := range bs.list() {
		if closed(b.started) && b.id == id {
			return b
		}
	}
	return nil
}

type startedOutput struct {
	ID      string        `json:"id"`
	Status  cordon.Status `json:"status"`
	Sandbox string        `json:"sandbox"`
}

// launch returns when the run has ended or, for one in the background, has passed every gate.
func (c *call) launch(
	ctx context.Context, p placement, sandbox string, run func(context.Context) (*cordon.Result, error),
) reply {
	if !p.Background {
		return p.ran(run(ctx))
	}
	life, cancel := context.WithCancel(c.life)
	b := &background{live: c.live, sandbox: sandbox, cancel: cancel, done: make(chan struct{})}
	err := c.backgrounds.add(b)
	if err == nil {
		err = c.spawn(func() {
			defer close(b.done)
			defer cancel()
			b.result, b.err = run(life)
		})
	}
	if err != nil {
		cancel()
		close(b.done)
		return refused(err)
	}
	select {
	case <-b.started:
	case <-b.done:
	case <-ctx.Done():
		b.stop()
	}
	if !closed(b.started) || ctx.Err() != nil {
		b.stop()
		return p.ran(b.result, b.err)
	}
	name := c.sandboxes.nameOf(sandbox)
	return reply{
		data: startedOutput{b.id, trail.StatusRunning, name},
		text: "[run " + b.id + " is in the background]",
		next: []string{
			fmt.Sprintf("To reach it from another command, as on localhost, pass sandbox %q.", name),
			fmt.Sprintf("read_background and stop_background take run_id %q.", b.id),
		},
	}
}
