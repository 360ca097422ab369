package daemon

import (
	"sync/atomic"
	"time"
)

// A counter counts work under way. Unlike a WaitGroup it may grow while it is waited for, and the wait has a timeout.
type counter struct{ count atomic.Int64 }

func (c *counter) add() (done func()) {
	c.count.Add(1)
	return func() { c.count.Add(-1) }
}

func (c *counter) awaitZero(timeout time.Duration) {
	poll(timeout, func() bool { return c.count.Load() == 0 })
}

// poll reports whether ready became true in time.
func poll(timeout time.Duration, ready func() bool) bool {
	deadline := time.Now().Add(timeout)
	for !ready() {
		if time.Now().After(deadline) {
			return false
		}
		time.Sleep(2 * time.Millisecond)
	}
	return true
}
