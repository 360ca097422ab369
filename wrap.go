package cordon

import "context"

// A Wrapper is a [Backend] that adds something to another, such as logging. With Unwrap, [As]
// finds what the inner one offers besides Prepare: [Foreign], [Lasting] and [io.Closer].
//
// Nothing that runs a command is looked for below a wrapper, so every command passes through its
// Prepare and through the Run of what that returns. This has two effects, which results name in
// [Enforcement.Missing]. A preview is a copy at a path of its own ([GuaranteePreviewPath]). And a
// wrapper that returns its own [Prepared] must be a [Holding] for blocked calls to wait
// ([GuaranteeHolding]), which [WrapRun] sees to.
type Wrapper interface {
	Backend

	// Unwrap returns the inner backend.
	Unwrap() Backend
}

// As returns the first backend that is a T, from this one down through each [Wrapper]. Use it in
// place of a type assertion, and call only T's own methods on it: its Prepare would skip the wrappers.
func As[T any](backend Backend) (T, bool) {
	for {
		found, ok := backend.(T)
		wrapper, wraps := backend.(Wrapper)
		if ok || !wraps {
			return found, ok
		}
		backend = wrapper.Unwrap()
	}
}

// A RunFunc runs a prepared command, as [Prepared.Run] does.
type RunFunc func(context.Context) (*Result, error)

// WrapRun returns prepared with around in place of its Run. around must call run once, or return
// an error. If prepared is a [Holding] so is the result, and around also gets each run that asks.
func WrapRun(prepared Prepared, around func(ctx context.Context, run RunFunc) (*Result, error)) Prepared {
	wrapped := wrappedRun{prepared, around}
	if holding, ok := prepared.(Holding); ok {
		return wrappedHolding{wrapped, holding}
	}
	return wrapped
}

type wrappedRun struct {
	Prepared
	around func(context.Context, RunFunc) (*Result, error)
}

func (w wrappedRun) Run(ctx context.Context) (*Result, error) { return w.around(ctx, w.Prepared.Run) }

type wrappedHolding struct {
	wrappedRun
	inner Holding
}

func (w wrappedHolding) RunAsking(ctx context.Context, ask func(context.Context, Question) Grant) (*Result, error) {
	return w.around(ctx, func(ctx context.Context) (*Result, error) { return w.inner.RunAsking(ctx, ask) })
}
