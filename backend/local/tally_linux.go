package local

import (
	"sync/atomic"
	"time"
)

// A tally counts work under way. Unlike a WaitGroup it may grow while it is
// waited for, and the wait can give up.
type tally struct{ count atomic.Int64 }

func (t *tally) add() (done func()) {
	t.count.Add(1)
	return func() { t.count.Add(-1) }
}

func (t *tally) await(most time.Duration) {
	awaitAtMost(most, func() bool { return t.count.Load() == 0 })
}

func awaitAtMost(most time.Duration, ready func() bool) bool {
	for deadline := time.Now().Add(most); !ready(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}
