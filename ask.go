package cordon

import (
	"context"
	"time"
)

// Holding is a [Prepared] command whose blocked calls can wait for a person. A
// backend need not offer it: the runner then asks after the run, and runs it again.
type Holding interface {
	Prepared

	// RunAsking is Run for a policy with [Policy.Ask] set. It calls ask once at a
	// time, and stops the clock of [Limits.Timeout] meanwhile. What ask returns
	// is added to the boundary for the rest of the run, and the calls go on. The
	// context that ask gets ends when no call waits any more.
	RunAsking(ctx context.Context, ask func(context.Context, Question) Grant) (*Result, error)
}

// A Question is about calls that are blocked and are waiting.
type Question struct {
	Denials []Denial
	// Grant lets them through, with the calls that are likely to follow: it names
	// a file's folder where that is harmless.
	Grant Grant
	// Exact is the smallest grant for these calls alone.
	Exact Grant
	// Pause may be called before an empty answer, to say that it is no refusal. For that long blocked calls
	// fail without a question, and afterwards the same calls are asked about again. It may be nil.
	Pause func(time.Duration) `json:"-"`
}
