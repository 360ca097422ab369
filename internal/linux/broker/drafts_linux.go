package broker

import (
	"bytes"
	"errors"
	"iter"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Tools rewrite protected files with the bytes that they have, and open them for update only to read them.
// That is no change, but it cannot be told from one when the file is opened. So the command gets a draft:
//
//   - The protected file is never opened for writing, and the kernel goes on refusing that.
//   - The tracer shows the broker each write. The first that strays from the file's content is denied, and fails.
//   - The process that began the change has to complete it. Its last close of a shorter draft is denied, and fails.
//     If it leaves any change behind, as a removal, that is denied when it exits, and it does not exit with zero.
//   - What the tracer cannot see, as under a debugger, is denied when the run ends, which then fails likewise.
//
// A draft reaches the host only if a person grants its path, if it puts back what git took during this run,
// or if it is a git setting that the guard accepts.

const (
	// maxDraft is the size of the largest file that gets a draft.
	maxDraft = 4 << 20
	// maxDrafts bounds the drafts that are kept at once.
	maxDrafts = 128
	// maxKeptBytes bounds the versions that the drafts have together, and likewise what git has taken.
	maxKeptBytes = 32 << 20
)

// drafts has the drafts of one run.
type drafts struct {
	*sandbox
	denier    *denier
	checkouts *checkouts
	signals   *signals
	opener    *opener
	// all has the oldest first.
	all []*draft
	// failing has the processes whose close was denied. Many programs overlook that.
	failing map[int]bool
	// deniedLate is set once a change was denied with no call or process left to fail.
	deniedLate bool
}

// at returns the draft that the command's next call on a path continues, or nil.
func (ds *drafts) at(path string) *draft {
	for _, d := range slices.Backward(ds.all) {
		if d.edit.Path == path && !d.refused {
			return d
		}
	}
	return nil
}

// behind returns the draft that the caller has open under a descriptor, or nil.
func (ds *drafts) behind(r *request, fd int) *draft {
	var stat unix.Stat_t
	if len(ds.all) == 0 || unix.Stat(r.Caller().FDPath(fd), &stat) != nil {
		return nil
	}
	for _, d := range ds.all {
		if d.inode == stat.Ino && d.stat().Dev == stat.Dev {
			return d
		}
	}
	return nil
}

// read returns the content of a small file that the command could read itself.
func (ds *drafts) read(path string) (content []byte, ok bool) {
	rules := ds.rules()
	if !rules.At(path).Read || rules.SpellsHidden(path) || ds.opener.selfConfined {
		return nil, false
	}
	content, err := ds.view.ReadFile(path, maxDraft)
	return content, err == nil
}

// draftFor returns the draft of the file that an edit is to, or nil if it can have none.
func (ds *drafts) draftFor(r *request, e edit) *draft {
	if d := ds.at(e.Path); d != nil && !d.finished() {
		if d.unchanged() {
			d.owner = r.Caller().Process()
		}
		return d
	}
	original, ok := ds.read(e.Path)
	if !ok {
		return nil
	}
	versions := [][]byte{original}
	if taken, ok := ds.checkouts.taken[e.Path]; ok {
		versions = append(versions, taken)
	}
	return ds.add(r, e, original, versions)
}

// finished reports whether a draft is of no more use than to tell that its file was rewritten.
func (d *draft) finished() bool { return !d.inUse && (d.refused || d.unchanged()) }

func (ds *drafts) add(r *request, e edit, original []byte, versions [][]byte) *draft {
	full := ds.full()
	ds.dropIf(func(d *draft) bool { return (full || d.edit.Path == e.Path) && d.finished() })
	denial, reporting := ds.denier.describe(r, cordon.OpWrite, e.Path, cordon.RuleProtected)
	// A change that will not be reported must fail at once.
	if reporting != access.ReportAlways && !ds.guard.Publishes(e.Path) || ds.full() {
		return nil
	}
	d, err := newDraft(e, original)
	if err != nil {
		return nil
	}
	d.denial, d.needs, d.versions = denial, needsOf(ds.view, r, e), versions
	d.owner = r.Caller().Process()
	ds.all = append(ds.all, d)
	return d
}

func (ds *drafts) full() bool {
	size := 0
	for _, d := range ds.all {
		size += totalSize(slices.Values(d.versions))
	}
	return len(ds.all) >= maxDrafts || size >= maxKeptBytes
}

func totalSize(contents iter.Seq[[]byte]) (size int) {
	for content := range contents {
		size += len(content)
	}
	return size
}

func (ds *drafts) dropIf(drops func(*draft) bool) {
	ds.all = slices.DeleteFunc(ds.all, func(d *draft) bool {
		dropped := drops(d)
		if dropped {
			_ = d.file.Close()
		}
		return dropped
	})
}

// settle brings the host up to date with the drafts that may reach it. It comes before each call.
func (ds *drafts) settle() {
	ds.dropIf(func(d *draft) bool {
		wasInUse := d.inUse
		d.inUse = wasInUse && d.hasWriters()
		if d.refused {
			return !d.inUse // what was written to it counts towards no limit once the command has closed it
		}
		if d.isVetted() {
			isDue := !d.inUse && (wasInUse || ds.granted(d))
			return isDue && ds.publish(d)
		}
		if ds.granted(d) {
			return ds.carryOut(d) == nil && !d.inUse
		}
		return wasInUse && !d.inUse && ds.putBack(d)
	})
}

// granted reports whether a person has allowed the draft's change since it was made.
func (ds *drafts) granted(d *draft) bool {
	if !ds.view.Widened() || d.refused || d.temporary {
		return false
	}
	now := *d.edit.place
	now.Verdict = ds.rules().At(now.Path)
	return now.WritesHost() && ds.stoppedBy(edit{place: &now, change: guard.Modify}) == ""
}

// carryOut makes the host's file what a granted draft is so far.
func (ds *drafts) carryOut(d *draft) error {
	if d.unchanged() {
		return nil
	}
	content := d.content()
	if len(content) > guard.MaxTracked {
		return unix.EFBIG
	}
	ds.beforeChange(d.edit.place)
	outcome := ds.inHostDir(d.edit.Path, func(dir int, name string) error {
		if d.removed {
			return unlink(dir, name, false)
		}
		return overwrite(dir, name, content, d)
	})
	if outcome != succeed {
		return unix.Errno(outcome)
	}
	d.original = content
	return nil
}

func overwrite(dir int, name string, content []byte, d *draft) error {
	fd, err := unix.Openat(dir, name, unix.O_WRONLY|unix.O_TRUNC|unix.O_NOFOLLOW|unix.O_NONBLOCK|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = file.Write(content)
	if err == nil && !d.hasMode(d.edit.Stat.Mode) {
		err = unix.Fchmod(fd, d.mode()&0o777)
	}
	return errors.Join(err, file.Close())
}

// putBack checks out a draft that has the person's own version of a file, which git took away during this run.
// That is how pre-commit sets unstaged changes aside.
func (ds *drafts) putBack(d *draft) (done bool) {
	taken, ok := ds.checkouts.taken[d.edit.Path]
	if !ok || d.removed {
		return false
	}
	step := guard.Step{Path: d.edit.Path, Mode: d.mode() & 0o777, Content: d.content()}
	if !bytes.Equal(step.Content, taken) || d.unchanged() {
		return false
	}
	history, err := ds.checkouts.commits.run.History()
	if err != nil {
		return false
	}
	defer history.Close()
	if !ds.guard.Tracks(step.Path) || !ds.guard.Trusts(history, step) {
		return false
	}
	ds.beforeChange(d.edit.place)
	return ds.guard.CheckOut(history, []guard.Step{step}) == nil
}

// report denies the changes that the command has left in its drafts.
// Unless the run has ended, it passes over those that are still open.
func (ds *drafts) report(ended bool) {
	ds.settle()
	ds.dropIf(func(d *draft) bool {
		if d.inUse && !ended {
			return false
		}
		if d.pending() && !ds.denier.quiet {
			ds.reporter.Denied(d.denial, d.needs...)
			ds.deniedLate = ds.deniedLate || ended
		}
		return true
	})
}
