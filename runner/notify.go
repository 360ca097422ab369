package runner

import (
	"context"
	"sync"
)

type notifyKey struct{}

// Unattended is for an [Approver] that cannot put a request before a person, and only waits.
// It has [Runner.Notify] called. ctx is the one that the approver got.
func Unattended(ctx context.Context) {
	if notify, ok := ctx.Value(notifyKey{}).(func()); ok {
		notify()
	}
}

// withNotify returns the context for a request's approver, which must end when the request does.
func (r *Runner) withNotify(ctx context.Context, j *job, request Request) context.Context {
	policy := j.enforced() // now, as the job is not the approver's to read
	return context.WithValue(ctx, notifyKey{}, sync.OnceFunc(func() {
		if r.Notify != nil {
			go r.Notify(ctx, redacted(j, request), policy)
		}
	}))
}
