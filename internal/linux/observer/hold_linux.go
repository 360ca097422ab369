package observer

import (
	"context"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// gather is how long a first blocked call waits for others to join its question.
const gather = 50 * time.Millisecond

// holding is the calls that wait for an answer. The rest of the command runs on.
type holding struct {
	calls []seccomp.Call
	// burst is what the next question is about, and busy is set from its first
	// call until the answer.
	burst denials
	busy  bool
	// Nothing in refused is asked for again, and nor is what was granted in vain.
	refused, granted cordon.Grant
}

// hold reports whether a denied call waits for a person.
func (o *Observer) hold(r *request, denial cordon.Denial, needs []access.Need) bool {
	h := &o.holding
	if o.Ask == nil || !o.Listener.Waiting(r.ID) {
		return false
	}
	wanted := o.Rules.Propose(needs)
	if wanted == nil || met(*wanted, h.refused, h.granted) {
		return false
	}
	r.held = true
	if h.burst.add(denial, needs...); !h.busy {
		h.busy = true
		o.working.Go(func() {
			time.Sleep(gather)
			o.inbox.post(o.ask)
		})
	}
	return true
}

// met reports whether all that is wanted lies within one grant or is named by another.
func met(wanted, within, named cordon.Grant) bool {
	around, same := access.ByOp(within), access.ByOp(named)
	for op, targets := range access.ByOp(wanted) {
		for _, target := range targets {
			if !paths.WithinAny(target, around[op]) && !slices.Contains(same[op], target) {
				return false
			}
		}
	}
	return true
}

func (o *Observer) ask() {
	list, _, needs := o.holding.burst.report()
	wide, exact := o.Rules.ProposeAhead(needs), o.Rules.Propose(needs)
	if wide == nil || exact == nil || !o.anyWaits() {
		o.release()
		return
	}
	wanted, withdraw := context.WithCancel(context.Background())
	o.working.Go(func() { o.watchCallers(wanted, withdraw) })
	o.working.Go(func() {
		defer withdraw()
		granted := o.Ask(wanted, cordon.Question{Denials: list, Grant: *wide, Exact: *exact})
		withdrawn := wanted.Err() != nil
		o.inbox.post(func() {
			h := &o.holding
			if !granted.Empty() {
				h.granted = h.granted.Plus(granted).Plus(*exact)
				o.widen(granted)
			} else if !withdrawn {
				h.refused = h.refused.Plus(*wide).Plus(*exact)
			}
			o.release()
		})
	})
}

func (o *Observer) anyWaits() bool {
	o.failDying()
	return slices.ContainsFunc(o.holding.calls, func(call seccomp.Call) bool { return o.Listener.Waiting(call.ID) })
}

// watchCallers withdraws a question whose callers were all killed. The kernel sends no word of that.
func (o *Observer) watchCallers(wanted context.Context, withdraw func()) {
	for ticks := time.Tick(4 * gather); ; {
		select {
		case <-wanted.Done():
			return
		case <-ticks:
			o.inbox.post(func() {
				if !o.anyWaits() {
					withdraw()
				}
			})
		}
	}
}

// widen leaves the rules as they are if the sandbox cannot follow. The calls are
// then denied, and the result proposes the grant for another run.
func (o *Observer) widen(grant cordon.Grant) {
	rules, err := o.Widen(grant)
	if err != nil {
		return
	}
	o.Rules = rules
	o.Guard.Follow(rules)
	o.noteEntries()
}

// release judges the waiting calls anew.
func (o *Observer) release() {
	calls := o.holding.calls
	o.holding.calls, o.holding.busy = nil, false
	burst := o.holding.burst
	o.holding.burst = denials{}
	// A call whose process was ended while it waited was stopped all the same.
	if slices.ContainsFunc(calls, func(call seccomp.Call) bool { return !o.Listener.Waiting(call.ID) }) {
		o.abandon(burst)
	}
	for _, call := range calls {
		if o.Listener.Waiting(call.ID) {
			o.serve(call, o.judge)
		}
	}
}

// abandon records the denials of a burst, less those that a grant has lifted.
func (o *Observer) abandon(burst denials) {
	for _, entry := range burst.list {
		if wanted := o.first.Propose(entry.needs); wanted == nil || !met(*wanted, o.holding.granted, cordon.Grant{}) {
			o.denials.add(entry.Denial, entry.needs...)
		}
	}
}
