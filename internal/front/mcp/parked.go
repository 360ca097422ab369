package mcp

import (
	"slices"
	"sync"
	"time"
)

const (
	maxParked = 16
	// keepOutcome is how long the outcome of a parked call can be fetched.
	keepOutcome = time.Hour
)

// A parking holds the calls that no request attends, oldest first.
type parking struct {
	mu    sync.Mutex
	calls []*call
}

func closed(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

// put fails if too many calls wait already.
func (p *parking) put(c *call) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.calls) == maxParked {
		i := slices.IndexFunc(p.calls, func(c *call) bool { return closed(c.done) })
		if i < 0 {
			return false
		}
		p.calls = slices.Delete(p.calls, i, i+1)
	}
	p.calls = append(p.calls, c)
	return true
}

// take hands a call to one request, and voids the state of its form.
func (p *parking) take(match func(*call) bool) *call {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.calls = slices.DeleteFunc(p.calls, func(c *call) bool { return closed(c.done) && time.Since(c.ended) > keepOutcome })
	i := slices.IndexFunc(p.calls, match)
	if i < 0 {
		return nil
	}
	c := p.calls[i]
	p.calls = slices.Delete(p.calls, i, i+1)
	c.state, c.exact = "", ""
	return c
}
