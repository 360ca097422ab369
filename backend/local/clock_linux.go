package local

import "time"

// A clock counts down a run's time-out, and stands still while a person decides.
type clock struct {
	// up is nil if there is no time-out.
	up    <-chan time.Time
	timer *time.Timer
	ends  time.Time
}

func startClock(timeout time.Duration) *clock {
	if timeout == 0 {
		return &clock{}
	}
	timer := time.NewTimer(timeout)
	return &clock{up: timer.C, timer: timer, ends: time.Now().Add(timeout)}
}

// pause is for one goroutine at a time.
func (c *clock) pause() (resume func()) {
	if c.timer == nil || !c.timer.Stop() {
		return func() {}
	}
	left := time.Until(c.ends)
	return func() {
		c.ends = time.Now().Add(left)
		c.timer.Reset(left)
	}
}
