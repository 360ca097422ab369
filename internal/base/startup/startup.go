// Package startup has what shortens the start of a run in any package.
// It imports little, so that it is initialised early.
package startup

import "context"

// GrowStack gives the calling goroutine at once the stack that a run needs. Go would double it several
// times, deep in calls, and each time read the tables of all their functions from pages that are not mapped yet.
func GrowStack() { largeFrame(-1) }

//go:noinline
func largeFrame(index int) byte {
	if index < 0 {
		return 0 // the frame is reserved, and stays untouched
	}
	var frame [32 << 10]byte
	return frame[index]
}

// A Yielder is a backend whose Prepare calls [Yield].
type Yielder interface{ Yields() }

type yieldKey struct{}

// OnYield returns a context for which [Yield] calls yielded, perhaps more than once.
func OnYield(ctx context.Context, yielded func()) context.Context {
	return context.WithValue(ctx, yieldKey{}, yielded)
}

// Yield says that a backend now mostly waits for another process, and leaves its CPU to the caller.
func Yield(ctx context.Context) {
	if yielded, ok := ctx.Value(yieldKey{}).(func()); ok {
		yielded()
	}
}
