package observer

import (
	"errors"
	"os"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
)

// A call that proceeds can act on another path than the one that was judged, if the
// command races the observer. A call makes one name at most. So if the name that was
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
	// opensPipe is set for an open that is expected to wait for a named pipe's other end.
	opensPipe bool
}

// effect goes by the registers alone, which the command cannot change.
func (r *request) effect() guard.Effect {
	switch r.action {
	case actOpen:
		return effectOfOpen(r.Args[shapes[r.Number].flags-1])
	case actOpenHow, actCreat:
		return guard.MakesFile | guard.OpensFile
	case actLink:
		return guard.MakesFile | guard.MakesOther | guard.OpensFile
	case actMkdir:
		return guard.MakesDirectory
	case actMknod:
		return guard.MakesFile | guard.MakesOther
	case actSymlink:
		return guard.MakesOther
	case actRename:
		return guard.MakesName | guard.OpensFile | guard.MovesDirectory
	case actTruncate:
		return guard.OpensFile
	default:
		return 0
	}
}

func effectOfOpen(flags uint64) (effect guard.Effect) {
	if flags&(unix.O_PATH|unix.O_DIRECTORY) != 0 && flags&unix.O_CREAT == 0 {
		return 0 // O_TMPFILE too
	}
	if flags&unix.O_CREAT != 0 {
		effect |= guard.MakesFile
	}
	if flags&writeFlags&^unix.O_CREAT != 0 {
		effect |= guard.OpensFile
	}
	return effect
}

// account is the last step for a call that is allowed. It answers the call itself
// where that is simple and the call would leave no receipt.
func (o *Observer) account(r *request) answer {
	due := receipt{call: r.Number, effect: r.effect(), looked: r.now}
	if due.effect == 0 {
		return proceed
	}
	if !r.changing {
		o.underWay(r)
	}
	outcome := o.expect(r, &due)
	if outcome == proceed {
		if due.path == "" {
			o.rememberRefs()
		}
		due.from = guard.FileClock()
		o.receipts[r.Thread] = due
	}
	return outcome
}

// expect fills in the name that a call will make, if it will make one.
func (o *Observer) expect(r *request, due *receipt) answer {
	if r.target == nil {
		return o.reopenPipe(r)
	}
	var before unix.Stat_t
	err := o.statInside(r.target.path, &before)
	switch {
	case o.crossesMounts(r) && (err != nil || r.action == actRename):
		return answer(unix.EXDEV)
	case err == nil && r.mustBeNew():
		return answer(unix.EEXIST)
	case err == nil && r.action != actRename:
		due.opensPipe = before.Mode&unix.S_IFMT == unix.S_IFIFO
		return o.openExisting(r, &before)
	case err != nil && !errors.Is(err, unix.ENOENT):
		return proceed
	case err != nil && o.bound[r.target.path] == 0 && o.failsForMissingName(r, due.effect):
		return answer(unix.ENOENT)
	case r.contested:
		return proceed
	}
	due.fileType = r.newFileType()
	if r.source != nil {
		due.inode = r.source.stat.Ino
	}
	if due.fileType != 0 && (err != nil || due.inode != before.Ino) {
		due.path = r.target.path
	}
	return proceed
}

func (o *Observer) statInside(path string, stat *unix.Stat_t) error {
	return unix.Fstatat(o.Root, "."+path, stat, unix.AT_SYMLINK_NOFOLLOW)
}

func (r *request) mustBeNew() bool {
	switch r.action {
	case actMkdir, actMknod, actSymlink:
		return true
	case actLink:
		return r.source != nil && r.source.exists()
	case actRename:
		noReplace := r.Number == unix.SYS_RENAMEAT2 && r.Args[4] == unix.RENAME_NOREPLACE
		return noReplace && r.source.exists()
	default:
		return r.how.has(unix.O_CREAT | unix.O_EXCL)
	}
}

// crossesMounts is true of a link from a tool's cache, say, which the tool then replaces with a copy.
func (o *Observer) crossesMounts(r *request) bool {
	if r.source == nil || !r.source.exists() || r.source.Store == r.target.Store {
		return false
	}
	from, to := o.mountOf(paths.Parent(r.source.path)), o.mountOf(paths.Parent(r.target.path))
	return from != 0 && to != 0 && from != to
}

// failsForMissingName is for a call whose target is absent.
func (o *Observer) failsForMissingName(r *request, effect guard.Effect) bool {
	var stat unix.Stat_t
	switch {
	case r.action == actOpenHow:
		return false
	case effect&guard.MakesName == 0:
		return true
	case r.source != nil && !r.source.exists():
		return errors.Is(o.statInside(r.source.path, &stat), unix.ENOENT)
	}
	return errors.Is(o.statInside(paths.Parent(r.target.path), &stat), unix.ENOENT)
}

func (r *request) newFileType() uint32 {
	switch r.action {
	case actMkdir:
		return unix.S_IFDIR
	case actSymlink:
		return unix.S_IFLNK
	case actMknod:
		return uint32(r.arg(r.value)) & unix.S_IFMT
	case actRename, actLink:
		if r.source != nil {
			return r.source.stat.Mode & unix.S_IFMT
		}
	default:
	}
	return unix.S_IFREG
}

// contest voids the receipts that a change to path could forge, and reports whether there were any.
func (o *Observer) contest(path string) (found bool) {
	for thread, due := range o.receipts {
		if due.path == "" || !overlap(strings.ToLower(path), strings.ToLower(due.path)) {
			continue
		}
		if o.awaitDelivery(due) {
			delete(o.receipts, thread)
			continue
		}
		due.path, found = "", true
		o.receipts[thread] = due
	}
	return found
}

// awaitDelivery gives a thread a moment to make its name, as threads often race to make one directory.
func (o *Observer) awaitDelivery(due receipt) bool {
	const timeout, pause = 10 * time.Millisecond, 50 * time.Microsecond
	deadline := time.Now().Add(timeout)
	for !o.delivered(due) {
		if time.Now().After(deadline) {
			return false
		}
		// Not time.Sleep, which takes a millisecond at least.
		_ = unix.Nanosleep(&unix.Timespec{Nsec: pause.Nanoseconds()}, nil)
	}
	return true
}

func overlap(a, b string) bool { return paths.Within(a, b) || paths.Within(b, a) }

func (o *Observer) delivered(due receipt) bool {
	var stat unix.Stat_t
	if due.path == "" || o.statInside(due.path, &stat) != nil {
		return false
	}
	return stat.Mode&unix.S_IFMT == due.fileType && (due.inode == 0 || due.inode == stat.Ino)
}

// collect must come before any further change, which could remove a receipt.
func (o *Observer) collect(now time.Time) {
	for thread, due := range o.receipts {
		switch {
		case o.delivered(due), due.opensPipe && waitsForPipe(thread):
			delete(o.receipts, thread)
		case now.Sub(due.looked) < quiet:
		case hasLeft(thread, due.call):
			o.conclude(thread)
		default:
			due.looked = now
			o.receipts[thread] = due
		}
	}
}

// conclude is for a thread whose last call has ended.
func (o *Observer) conclude(thread int32) {
	due, open := o.receipts[thread]
	if !open {
		return
	}
	delete(o.receipts, thread)
	if !o.delivered(due) {
		o.Guard.Doubt(due.doubt())
		o.rememberRefs()
	}
}

func (due receipt) doubt() guard.Doubt {
	return guard.Doubt{Effect: due.effect, From: due.from, To: time.Now().UnixNano()}
}

// openDoubts are the calls that may still be running.
func (o *Observer) openDoubts() (doubts []guard.Doubt) {
	o.collect(time.Now())
	for _, due := range o.receipts {
		doubts = append(doubts, due.doubt())
	}
	return doubts
}

// hasLeft reports whether a thread is known to be out of a call.
func hasLeft(thread int32, call uint32) bool {
	state, err := os.ReadFile("/proc/" + strconv.Itoa(int(thread)) + "/syscall")
	if err != nil {
		return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ESRCH)
	}
	current, _, _ := strings.Cut(strings.TrimSpace(string(state)), " ")
	return current != "running" && current != strconv.Itoa(int(call))
}

// waitsForPipe reports whether a thread sleeps in the kernel's open of a named pipe, and so has found no other file.
func waitsForPipe(thread int32) bool {
	function, _ := os.ReadFile("/proc/" + strconv.Itoa(int(thread)) + "/wchan")
	return string(function) == "wait_for_partner" || string(function) == "fifo_open"
}
