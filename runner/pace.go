package runner

import "time"

// A run may ask questionBurst times at once, and once more for each questionEvery. More would only wear a person down.
const (
	questionBurst = 50
	questionEvery = time.Minute
	longestPause  = 15 * time.Minute
)

// A pace spaces out the questions of one run. The zero value has a full burst.
type pace struct {
	// fullAt is when the whole burst can be asked again.
	fullAt time.Time
	// pause is the length of the last one, and zero after an answer.
	pause       time.Duration
	pausedUntil time.Time
}

// take counts a question, or returns how long until one may be asked.
func (p *pace) take(now time.Time) (wait time.Duration) {
	if p.fullAt.Before(now) {
		p.fullAt = now
	}
	wait = max(p.fullAt.Sub(now)-(questionBurst-1)*questionEvery, p.pausedUntil.Sub(now), 0)
	if wait == 0 {
		p.fullAt = p.fullAt.Add(questionEvery)
	}
	return wait
}

// unanswered starts a pause as long as the request waited, or twice the last one, and returns its length.
func (p *pace) unanswered(now time.Time, waited time.Duration) time.Duration {
	p.pause = min(max(2*p.pause, waited, time.Second), longestPause)
	p.pausedUntil = now.Add(p.pause)
	return p.pause
}

func (p *pace) answered() { p.pause = 0 }
