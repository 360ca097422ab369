package observer

import "time"

// takesEffect is how long a call is given to take effect once it may proceed. The kernel does not say when it has.
const takesEffect = 10 * time.Millisecond

// A life says how long something that was looked up can be relied on.
type life struct{ since, disturbed time.Time }

// disturb is for a call that is about to make it untrue.
func (l *life) disturb(now time.Time) { *l = life{disturbed: now} }

func (l *life) settled(now time.Time) bool { return now.Sub(l.disturbed) > takesEffect }

// expired starts a new life if it returns true.
func (l *life) expired(now time.Time, lasts time.Duration) bool {
	if now.Sub(l.since) <= lasts {
		return false
	}
	l.since = now
	return true
}
