package observer

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// between does a job between two calls, or at once if no more will come. Serve must have been called.
func (o *Observer) between(job func()) {
	done := make(chan struct{}, 1)
	o.inbox.post(func() {
		job()
		done <- struct{}{}
	})
	select {
	case <-done:
	case <-o.served:
		if len(done) == 0 {
			o.turn.Lock()
			defer o.turn.Unlock()
			defer o.letGo()
			job()
		}
	}
}

// Finish waits for the last process to be gone, and has the guard sweep after prepare.
func (o *Observer) Finish(prepare func()) {
	<-o.served
	o.between(func() {
		o.abandon(o.holding.burst)
		for thread := range o.receipts {
			o.conclude(thread)
		}
		o.dropCheckout()
		prepare()
		o.Guard.Sweep()
		o.recordCommits()
	})
}

// Sweep has the guard sweep after prepare, while processes go on.
func (o *Observer) Sweep(prepare func()) {
	o.between(func() {
		prepare()
		o.Guard.Sweep()
	})
}

// Report fills in the denials, the elevation and the changes of a result. With
// anew, the next report has only what comes after this one.
func (o *Observer) Report(result *cordon.Result, anew bool) {
	o.between(func() {
		for _, moved := range o.Guard.Moved() {
			o.denials.addFirst(cordon.Denial{Op: cordon.OpWrite, Target: moved.Path, Rule: cordon.RuleProtected},
				access.Need{Op: cordon.OpWrite, Path: moved.Path})
			if moved.MovedTo != "" {
				o.setAside = append(o.setAside, moved.MovedTo)
			}
		}
		var needs []access.Need
		result.Denials, result.DenialsOmitted, needs = o.denials.report()
		result.Restricted, result.Elevation, result.SetAside = len(result.Denials) > 0, o.Rules.Propose(needs), slices.Clone(o.setAside)
		if result.Changed = []string{}; !o.Quiet {
			result.Changed, result.ChangedOmitted = o.changes.report(o.Rules.Workspace)
		}
		if anew {
			o.denials, o.changes, o.setAside = denials{}, changes{}, nil
		}
	})
}

// Close is for after Serve has returned.
func (o *Observer) Close() {
	if _ = unix.Close(o.inbox.bell); o.Bare != nil {
		o.Bare.close()
	}
}

// Abandon makes Serve return although processes may be left, which nothing would end.
func (o *Observer) Abandon() { o.inbox.post(func() { o.abandoned = true }) }
