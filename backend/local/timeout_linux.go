package local

import "time"

// A timeout counts down a run's time, and stands still while a person decides.
type timeout struct {
	// expired is nil if there is no limit.
	expired  <-chan time.Time
	timer    *time.Timer
	deadline time.Time
}

func startTimeout(limit time.Duration) *timeout {
	if limit == 0 {
		return &timeout{}
	}
	timer := time.NewTimer(limit)
	return &timeout{expired: timer.C, timer: timer, deadline: time.Now().Add(limit)}
}

// pause is for one goroutine at a time.
func (t *timeout) pause() (resume func()) {
	if t.timer == nil || !t.timer.Stop() {
		return func() {}
	}
	left := time.Until(t.deadline)
	return func() {
		t.deadline = time.Now().Add(left)
		t.timer.Reset(left)
	}
}
