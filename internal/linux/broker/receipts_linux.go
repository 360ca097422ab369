package broker

import (
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// A call that proceeds can act on another path than the one that was judged, if the
// command races the broker. A call makes one name at most. So if the name that was
// judged appears, the call has planted nothing. Any other call becomes a [guard.Doubt].

// A receipt is what a call that has proceeded must leave behind.
type receipt struct {
	call   uint32
	effect guard.Effect
	from   int64
	// path is empty if nothing can show what the call did.
	path string
	// inode is zero for a new file.
	inode    uint64
	fileType uint32
	looked   time.Time
	// move has the places that were judged. hasSlash is set if the path ended in one, which fails for a file.
	move     move
	hasSlash bool
	// mustCreate is as in [findings]. Without its receipt, such a call may have emptied a file.
	mustCreate bool
	// opensPipe is set for an open that is expected to wait for a named pipe's other end.
	opensPipe bool
}

func (due receipt) doubt() guard.Doubt {
	return guard.Doubt{Effect: due.effect, From: due.from, To: time.Now().UnixNano()}
}

// receipts follows the calls that have yet to show what they did.
type receipts struct {
	view    *fileview.View
	guard   *guard.Guard
	commits *commits
	// undelivered is told of each call that has not left its receipt.
	undelivered func(thread int32, due receipt)
	// open is by thread.
	open map[int32]receipt
	// clock is the last reading of [guard.FileClock].
	clock     int64
	clockRead time.Time
}

// add comes just before the call proceeds.
func (rs *receipts) add(thread int32, due receipt) {
	if due.path == "" {
		rs.commits.rememberRefs(rs.view.Rules())
	}
	// A reading that is a little old only widens a doubt.
	if due.looked.Sub(rs.clockRead) > time.Millisecond {
		rs.clock, rs.clockRead = guard.FileClock(), due.looked
	}
	due.from = rs.clock
	rs.open[thread] = due
}

// awaitCreations must come before a change to path. It lets the opens at or below it end that must create a file,
// as the change could forge their receipts or explain their absence.
func (rs *receipts) awaitCreations(path string) {
	const timeout = 2 * time.Second
	for thread, due := range rs.open {
		if !due.mustCreate || !paths.Within(strings.ToLower(due.path), strings.ToLower(path)) {
			continue
		}
		deadline := time.Now().Add(timeout)
		for !rs.awaitDelivery(due) {
			if notify.Thread(thread).HasLeft(due.call) || time.Now().After(deadline) {
				break
			}
		}
		rs.conclude(thread)
	}
}

// contest voids the receipts that a change to path could forge, and reports whether there were any.
func (rs *receipts) contest(path string) (found bool) {
	for thread, due := range rs.open {
		if due.path == "" || !overlap(strings.ToLower(path), strings.ToLower(due.path)) {
			continue
		}
		if rs.awaitDelivery(due) {
			rs.close(thread, true)
			continue
		}
		due.path, due.mustCreate, found = "", false, true
		rs.open[thread] = due
	}
	return found
}

func overlap(a, b string) bool { return paths.Within(a, b) || paths.Within(b, a) }

// awaitDelivery gives a thread a moment to make its name, as threads often race to make one directory.
func (rs *receipts) awaitDelivery(due receipt) bool {
	const timeout, pause = 10 * time.Millisecond, 50 * time.Microsecond
	deadline := time.Now().Add(timeout)
	for !rs.delivered(due) {
		if time.Now().After(deadline) {
			return false
		}
		// Not time.Sleep, which takes a millisecond at least.
		_ = unix.Nanosleep(&unix.Timespec{Nsec: pause.Nanoseconds()}, nil)
	}
	return true
}

func (rs *receipts) delivered(due receipt) bool {
	lstat := rs.view.Lstat
	// With no other call under way, no directory has moved since it was opened.
	if len(rs.open) == 1 && due.effect&guard.MovesDirectory == 0 {
		lstat = rs.view.LstatInOpenDir
	}
	var stat unix.Stat_t
	if due.path == "" || lstat(due.path, &stat) != nil {
		return false
	}
	return stat.Mode&unix.S_IFMT == due.fileType && (due.inode == 0 || due.inode == stat.Ino)
}

// collect must come before any further change, which could remove a receipt.
func (rs *receipts) collect(now time.Time) {
	for thread, due := range rs.open {
		caller := notify.Thread(thread)
		switch {
		// A thread that waits for the pipe's other end has found no other file.
		case rs.delivered(due), due.opensPipe && caller.WaitsForPipe():
			rs.close(thread, true)
		case now.Sub(due.looked) < quiet:
		case caller.HasLeft(due.call):
			rs.conclude(thread)
		default:
			due.looked = now
			rs.open[thread] = due
		}
	}
}

// conclude is for a thread whose last call has ended.
func (rs *receipts) conclude(thread int32) {
	due, open := rs.open[thread]
	if !open {
		return
	}
	delivered := rs.delivered(due)
	rs.close(thread, delivered)
	if !delivered {
		rs.undelivered(thread, due)
		rs.guard.Doubt(due.doubt())
		rs.commits.rememberRefs(rs.view.Rules())
	}
}

// cancel is for a call that is known to have done nothing.
func (rs *receipts) cancel(thread int32) { delete(rs.open, thread) }

// close is for a call that has done what it does.
func (rs *receipts) close(thread int32, delivered bool) {
	// A directory that the view keeps open may have moved since, or been removed and made anew.
	due := rs.open[thread]
	switch {
	case due.effect == guard.MakesDirectory && delivered:
		rs.view.Forget(due.path)
	case due.effect&(guard.MovesDirectory|guard.MakesDirectory) != 0:
		rs.view.ClearCache()
	}
	delete(rs.open, thread)
}

// settled reports whether no call is under way that could make a name or move a directory.
// What the view finds in the directories that it keeps open then stays true until the next call proceeds.
func (rs *receipts) settled() bool { return len(rs.open) == 0 }

// concludeAll is for when the last process is gone.
func (rs *receipts) concludeAll() {
	for thread := range rs.open {
		rs.conclude(thread)
	}
}

// openDoubts are the calls that may still be running.
func (rs *receipts) openDoubts() (doubts []guard.Doubt) {
	rs.collect(time.Now())
	for _, due := range rs.open {
		doubts = append(doubts, due.doubt())
	}
	return doubts
}
