package mcp

import (
	"context"
	"sync"
)

const maxCalls = 16

// turns bounds the calls at work. Each effect has a line of its own, so that
// reading and stopping never wait behind long runs.
type turns [runs + 1]chan struct{}

func newTurns() (t turns) {
	for i := range t {
		t[i] = make(chan struct{}, maxCalls)
	}
	return t
}

// take waits for a turn. leave may be called more than once.
func (t turns) take(ctx context.Context, e effect) (leave func(), err error) {
	select {
	case t[e] <- struct{}{}:
		return sync.OnceFunc(func() { <-t[e] }), nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}
