package activity

import (
	"cmp"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// hold is how long an entry waits at least, so that a denial that the command does without can be withdrawn.
const hold = 50 * time.Millisecond

// A Feed passes a run's activity to a listener in batches. Adding never waits for the listener, and an
// idle feed has no timer. A nil Feed drops everything.
type Feed struct {
	listener func(cordon.Activity)
	// delivering is held around each call of the listener.
	delivering sync.Mutex

	mu sync.Mutex
	// Entries come into young, and are ripe after one tick.
	young, ripe *Tally
	ticking     bool
	closed      bool
}

// NewFeed returns nil if there is no listener.
func NewFeed(listener func(cordon.Activity)) *Feed {
	if listener == nil {
		return nil
	}
	return &Feed{listener: listener, young: &Tally{}, ripe: &Tally{}}
}

// Denied adds a denied call, unless it is one with which programs only try what the kernel offers.
func (f *Feed) Denied(d cordon.Denial) {
	if denials.IsProbe(d) {
		return
	}
	d.Count, d.Evidence = max(d.Count, 1), cmp.Or(d.Evidence, cordon.EvidenceObserved)
	f.add(cordon.Activity{Denials: []cordon.Denial{d}})
}

// Connected adds an attempt to reach a host, or the bytes of one that has ended.
func (f *Feed) Connected(c cordon.Connection) {
	f.add(cordon.Activity{Connections: []cordon.Connection{c}})
}

// Requested adds one HTTP request.
func (f *Feed) Requested(r cordon.Request) {
	r.Count = 1
	f.add(cordon.Activity{Requests: []cordon.Request{r}})
}

// Withdraw drops a denial, if it has not gone out yet.
func (f *Feed) Withdraw(op cordon.Op, target string) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	k := denialKey(cordon.Denial{Op: op, Target: target})
	for _, k.class = range []class{guardedDenial, otherDenial} {
		f.young.forget(k)
		f.ripe.forget(k)
	}
}

func (f *Feed) add(a cordon.Activity) {
	if f == nil {
		return
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.closed {
		return
	}
	f.young.Add(a)
	f.schedule()
}

// schedule is called with f.mu held.
func (f *Feed) schedule() {
	if f.ticking || f.young.Empty() && f.ripe.Empty() {
		return
	}
	f.ticking = true
	time.AfterFunc(hold, func() {
		f.deliver()
		f.mu.Lock()
		defer f.mu.Unlock()
		f.ticking = false
		f.schedule()
	})
}

// deliver passes on what is ripe.
func (f *Feed) deliver() {
	f.delivering.Lock()
	defer f.delivering.Unlock()
	f.mu.Lock()
	ripe := f.ripe
	f.ripe, f.young = f.young, &Tally{}
	f.mu.Unlock()
	if !ripe.Empty() {
		f.listener(ripe.TakeAll())
	}
}

// Flush returns once the listener has had all that was added.
func (f *Feed) Flush() {
	if f != nil {
		f.deliver()
		f.deliver()
	}
}

// Close is [Feed.Flush], after which the listener is not called again.
func (f *Feed) Close() {
	if f == nil {
		return
	}
	f.mu.Lock()
	f.closed = true
	f.mu.Unlock()
	f.Flush()
}
