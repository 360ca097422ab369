package observer

import (
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/seccomp"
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
	if o.Ask == nil {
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
	if wide == nil || exact == nil || !slices.ContainsFunc(o.holding.calls, func(call seccomp.Call) bool { return o.Listener.Waiting(call.ID) }) {
		o.release()
		return
	}
	o.working.Go(func() {
		granted := o.Ask(cordon.Question{Denials: list, Grant: *wide, Exact: *exact})
		o.inbox.post(func() {
			h := &o.holding
			if granted.Empty() {
				h.refused = h.refused.Plus(*wide).Plus(*exact)
			} else {
				h.granted = h.granted.Plus(granted).Plus(*exact)
				o.widen(granted)
			}
			o.release()
		})
	})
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
