package broker

import (
	"context"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/tracer"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// gather is how long a first blocked call waits for others to join its question.
const gather = 50 * time.Millisecond

// minPause lets the calls that waited fail before any is asked about again.
const minPause = time.Second

// holds keeps blocked calls waiting for a person's answer. The rest of the command runs on.
type holds struct {
	*sandbox
	tracer *tracer.Run
	// ask is nil if nobody can be asked.
	ask   func(context.Context, cordon.Question) cordon.Grant
	widen func(cordon.Grant) (*access.Rules, error)

	calls    []heldCall
	requests []heldRequest
	// burst is what the next question is about, and busy is set from its first call until the answer.
	burst denials.List
	busy  bool
	// Nothing in refused is asked for again, and nor is what was granted in vain.
	refused, granted cordon.Grant
	// Nothing at all is asked for before pausedUntil.
	pausedUntil time.Time
}

type heldCall struct {
	seccomp.Call
	from source
	// again judges it anew.
	again func()
}

func (c heldCall) waits() bool { return c.from.Waiting(c.ID) }

// hold reports whether a denied call is to wait for a person.
func (h *holds) hold(r *request, denial cordon.Denial, needs []access.Need) bool {
	if h.ask == nil || !r.waiting() || !h.join(denial, needs) {
		return false
	}
	r.held = true
	return true
}

// join adds a denial to the next question, unless there is nothing new to ask for.
func (h *holds) join(denial cordon.Denial, needs []access.Need) bool {
	if time.Now().Before(h.pausedUntil) {
		return false
	}
	wanted := h.rules().Propose(needs)
	if wanted == nil || met(*wanted, h.refused, h.granted) {
		return false
	}
	h.burst.Add(denial, needs...)
	if !h.busy {
		h.busy = true
		h.tasks.start(func() {
			time.Sleep(gather)
			h.tasks.post(h.askAboutBurst)
		})
	}
	return true
}

// keep takes a call that is held, once it has been judged to the end.
func (h *holds) keep(call seccomp.Call, from source, again func()) {
	h.calls = append(h.calls, heldCall{call, from, again})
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

func (h *holds) askAboutBurst() {
	needs := h.burst.Needs()
	wide, exact := h.rules().ProposeAhead(needs), h.rules().Propose(needs)
	if wide == nil || exact == nil || !h.anyWaits() {
		h.release()
		return
	}
	listed, _ := h.burst.Listed()
	question := cordon.Question{Denials: listed, Grant: *wide, Exact: *exact}
	var pause time.Duration
	question.Pause = func(d time.Duration) { pause = max(d, minPause) }
	wanted, withdraw := context.WithCancel(context.Background())
	h.tasks.start(func() { h.watchCallers(wanted, withdraw) })
	h.tasks.start(func() {
		defer withdraw()
		granted := h.ask(wanted, question)
		withdrawn := wanted.Err() != nil
		h.tasks.post(func() {
			switch {
			case !granted.Empty():
				h.granted = h.granted.Plus(granted).Plus(*exact)
				h.grant(granted)
			case pause > 0:
				h.pausedUntil = time.Now().Add(pause)
			case !withdrawn:
				h.refused = h.refused.Plus(*wide).Plus(*exact)
			}
			h.release()
		})
	})
}

// anyWaits first ends the calls of threads that a signal is waiting to kill.
func (h *holds) anyWaits() bool {
	for _, call := range h.calls {
		if h.tracer.Dying(int(call.Thread)) {
			call.from.Return(call.ID, unix.EINTR)
		}
	}
	return slices.ContainsFunc(h.calls, heldCall.waits) || slices.ContainsFunc(h.requests, heldRequest.waits)
}

// watchCallers withdraws a question whose callers were all killed. The kernel sends no word of that.
func (h *holds) watchCallers(wanted context.Context, withdraw func()) {
	ticks := time.Tick(4 * gather)
	for {
		select {
		case <-wanted.Done():
			return
		case <-ticks:
			h.tasks.post(func() {
				if !h.anyWaits() {
					withdraw()
				}
			})
		}
	}
}

// grant leaves the rules as they are if the sandbox cannot follow. The calls are
// then denied, and the result proposes the grant for another run.
func (h *holds) grant(grant cordon.Grant) {
	rules, err := h.widen(grant)
	if err == nil {
		h.follow(rules)
	}
}

// release judges the waiting calls anew.
func (h *holds) release() {
	calls, requests := h.calls, h.requests
	// A call whose process was ended while it waited was stopped all the same.
	callGone := slices.ContainsFunc(calls, func(call heldCall) bool { return !call.waits() })
	if callGone || slices.ContainsFunc(requests, func(request heldRequest) bool { return !request.waits() }) {
		h.reportBurst()
	}
	h.calls, h.requests, h.burst, h.busy = nil, nil, denials.List{}, false
	for _, request := range requests {
		close(request.released)
	}
	for _, call := range calls {
		if call.waits() {
			call.again()
		}
	}
}

// reportBurst is for calls that will not be judged again. It leaves out the denials that a grant has lifted.
func (h *holds) reportBurst() {
	for denial, needs := range h.burst.All() {
		wanted := h.view.FirstRules().Propose(needs)
		if wanted == nil || !met(*wanted, h.granted, cordon.Grant{}) {
			h.reporter.Denied(denial, needs...)
		}
	}
}
