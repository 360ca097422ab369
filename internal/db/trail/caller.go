package trail

import (
	"context"
	"sync/atomic"
)

type callerKey struct{}

type caller struct {
	id, by string
	taken  atomic.Bool
}

// WithCaller tells a runner the id under which a run was accepted, and who asked for it.
func WithCaller(ctx context.Context, id, by string) context.Context {
	return context.WithValue(ctx, callerKey{}, &caller{id: id, by: by})
}

// TakeCaller returns what [WithCaller] was given. It gives the id only once, as
// a request may lead to a second run.
func TakeCaller(ctx context.Context) (id, by string) {
	c, ok := ctx.Value(callerKey{}).(*caller)
	if !ok {
		return "", ""
	}
	if c.taken.Swap(true) {
		return "", c.by
	}
	return c.id, c.by
}
