package broker

import (
	"time"

	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// quiet is how long a command must change nothing before the guard settles.
const quiet = 50 * time.Millisecond

// activity knows whether the command is changing files, and arms and settles the guard to match.
type activity struct {
	guard    *guard.Guard
	receipts *receipts
	suspects *suspects
	disposal *disposal
	// changing has the syscall of each thread whose last change may still be under way.
	changing   map[int32]uint32
	lastChange time.Time
}

// begin must come before a file is changed for the caller.
func (a *activity) begin(r *request) {
	r.changing = true
	if r.Action != notify.Unlink && r.Action != notify.Rmdir {
		a.disposal.end()
	}
	a.receipts.collect(r.Now)
	a.guard.Arm()
	a.changing[r.Thread] = r.Number
	a.lastChange = r.Now
}

func (a *activity) idle() bool { return len(a.changing) == 0 }

func (a *activity) sawChange() bool { return !a.lastChange.IsZero() }

// settleIfQuiet has the guard sweep after a spell of changes, and not only when a long run ends.
func (a *activity) settleIfQuiet() {
	if time.Since(a.lastChange) < quiet {
		return
	}
	a.disposal.end()
	a.receipts.collect(time.Now())
	for thread, call := range a.changing {
		if notify.Thread(thread).HasLeft(call) {
			a.receipts.conclude(thread)
			a.suspects.conclude(thread)
			delete(a.changing, thread)
		}
	}
	a.lastChange = time.Now()
	if a.idle() {
		a.guard.Settle()
	}
}
