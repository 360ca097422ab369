package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// writes judges the calls that change files and names. Each becomes one edit or two,
// which are either denied or pass through allow.
type writes struct {
	*sandbox
	denier        *denier
	activity      *activity
	commits       *commits
	checkouts     *checkouts
	drafts        *drafts
	changingCache func() error
	movedCaches   []MovedCache
	closeWorktree func(top string) *access.Rules
	// agent is nil unless the command is a whole agent.
	agent *agentCalls
}

// alter judges a call that makes one edit. predict says what the call would do unconfined.
func (w *writes) alter(r *request, e edit, predict func() error) answer {
	if e.Detour != "" && predict() == nil {
		w.denier.denyRead(r, e.place)
	}
	if w.checkouts.followApply(r, e) {
		return answer(unix.EROFS)
	}
	if rule := w.stoppedBy(e); rule != "" {
		if outcome, ok := w.checkouts.stage(r, e); ok {
			return outcome
		}
		if w.checkouts.buildsOnStaged(r, e) {
			return w.deny(r, grantFor(w.rules(), e), rule)
		}
		if outcome, ok := w.drafts.take(r, e, rule, predict); ok {
			return outcome
		}
		if err := predict(); err != nil && !w.inPrivateCacheDir(e) {
			return unconfined(err)
		}
		return w.deny(r, e, rule)
	}
	if e.change == guard.Remove && w.checkouts.isIndexLock(e.Path) {
		w.checkouts.end(r) // `git restore` ends so, and does not look at the outcome
	}
	if r.held {
		return proceed
	}
	if err := w.allow(r, e); err != nil {
		return answerFor(err)
	}
	// The command has the mirror's directories above such a name, and would never make the host's.
	if e.makesName() && paths.WithinAny(e.Path, w.diverted) {
		w.makeWayTo(paths.Parent(e.Path))
	}
	if outcome, ok := w.agent.finishEdit(r, e); ok {
		return outcome
	}
	return w.tier.finishEdit(r, e)
}

// refuse denies each edit that a rule stops, and returns proceed if none is.
func (w *writes) refuse(r *request, edits []edit, predict func() error) answer {
	refusal := proceed
	for _, e := range edits {
		rule := w.stoppedBy(e)
		if rule == "" {
			continue
		}
		if err := predict(); err != nil {
			return unconfined(err)
		}
		refusal = w.deny(r, e, rule)
	}
	return refusal
}

func (w *writes) deny(r *request, e edit, rule cordon.Rule) answer {
	outcome := w.denier.denyWrite(r, e, rule)
	w.checkouts.noteDenial(r, e)
	return outcome
}

// allow prepares for an edit that is about to be made. If that fails, it must not be.
func (w *writes) allow(r *request, e edit) error {
	if e.Store == access.Cache {
		if err := w.changingCache(); err != nil {
			return err
		}
	}
	if err := w.commits.announce(w.rules(), e); err != nil {
		return err
	}
	w.checkouts.followEdit(r, e)
	w.activity.begin(r)
	if e.special || e.Is(unix.S_IFLNK) {
		w.fastPath.Invalidate(r.Now)
	}
	if e.special || r.Action == notify.Rename && e.makesDir {
		w.activity.suspects.noteNewWay()
	}
	r.edited = e.place
	if e.change != guard.Remove {
		r.target = e.place
	}
	w.activity.receipts.awaitCreations(e.Path)
	w.activity.suspects.forget(e.Path)
	if e.makesName() && w.activity.receipts.contest(e.Path) {
		r.contested = true
	}
	w.saving.edit(r, e)
	if e.WritesHost() {
		w.reportChanging(e.place)
		w.tier.rebind(w.rules().Root(e.Path))
	}
	if e.makesName() {
		w.guard.Naming(e.Path)
		w.reporter.Creating(e.place)
	}
	return nil
}

// unplaced is for a change whose path leads nowhere at the moment. If that is
// only the broker's failure, the guard would miss the change, so it is refused.
func (w *writes) unplaced(r *request) answer { return w.unplacedAt(r, r.Path()) }

func (w *writes) unplacedAt(r *request, path notify.PathArg) answer {
	r.nowhere, r.deadEnd = true, path
	if r.Lost != nil && r.Action != notify.Unlink && r.Action != notify.Rmdir {
		return answerFor(r.Lost)
	}
	w.activity.begin(r)
	if r.Action == notify.Symlink || r.Action == notify.Link || r.Action == notify.Rename {
		w.fastPath.Invalidate(r.Now)
	}
	return proceed
}

func (w *writes) open(r *request, p *place) answer {
	if outcome, ok := w.openUnnamedTemp(r, p); ok {
		return outcome
	}
	if r.how.Has(unix.O_CREAT) && !p.Exists() || w.isPrivateDefault(p) {
		made, outcome := w.placeToMake(r, p)
		if made == nil {
			return outcome
		}
		p = made
	}
	e := edit{place: p, change: guard.Modify}
	isFree := !p.Exists() || p.HostOnly() && p.Write
	if r.how.Has(unix.O_CREAT) && isFree {
		e.change = guard.Create
		e.exclusive = r.how.Has(unix.O_EXCL)
		e.private = r.how.Mode&0o077 == 0
	}
	return w.alter(r, e, func() error { return predictOpen(p, r.how) })
}

func (w *writes) mkdir(r *request) answer {
	p := w.locate(r, false)
	if p == nil {
		p = w.keptLinkBeforeSlash(r)
	}
	if p == nil {
		return w.unplaced(r)
	}
	p, outcome := w.placeToMake(r, p)
	if p == nil {
		return outcome
	}
	// The directories on the way to a granted path may be made, although they are read-only.
	if !p.Write && !p.Exists() && w.rules().LeadsToEntry(p.Path) {
		w.beforeChange(p)
		if !r.mayActFor() {
			return proceed
		}
		return w.mkdirOnHost(r, p.Path)
	}
	e := edit{place: p, change: guard.Create, makesDir: true, exclusive: true, private: r.Value()&0o077 == 0}
	w.denier.ownTemp.noteMkdir(w.rules(), r, p)
	return w.alter(r, e, func() error {
		// After EEXIST, a program that makes the last directory first would not go on to make its parents.
		if p.HostOnly() && p.Write && paths.IsDir(p.Path) {
			return nil
		}
		return predictCreate(p)
	})
}

func (w *writes) remove(r *request) answer {
	p := w.locate(r, false)
	if p == nil {
		return w.unplaced(r)
	}
	if w.takesWorkspaceName(r, p) {
		return w.denyWorkspaceName(r, predictRemove(p, r.RemovesDirectory()))
	}
	if outcome, ok := w.removeInWorktree(r, p); ok {
		return outcome
	}
	e := edit{place: p, change: guard.Remove}
	outcome := w.alter(r, e, func() error { return predictRemove(p, r.RemovesDirectory()) })
	if outcome == proceed && r.changing && w.saving.saver == nil {
		w.activity.disposal.holdInOpenDir(p, r.Now)
	}
	return outcome
}

// makeSpecial is for mknod and symlink.
func (w *writes) makeSpecial(r *request) answer {
	p := w.locate(r, false)
	if p == nil {
		return w.unplaced(r)
	}
	// A symlink would carry the protected names below it to a place that is not protected.
	newSymlink := r.Action == notify.Symlink && p.WritesHost() && !p.Exists()
	if newSymlink && w.denier.denyBelow(r, p.Path, true) {
		return answer(unix.EROFS)
	}
	if w.linksToHarm(r, p) {
		return w.denyPlanting(r, p.Path)
	}
	e := edit{place: p, change: guard.Replace, special: true}
	return w.alter(r, e, func() error { return predictMknod(p, r.Value()) })
}

// bind is a change where the address is a path.
func (w *writes) bind(r *request) answer {
	to := address(r.SocketAddress())
	outcome := proceed
	var file *place
	if path := to.unixPath(); path != "" {
		file = w.resolve(r, path, false)
		outcome = w.makeSocketFile(r, file)
	}
	if outcome != proceed || r.held {
		return outcome
	}
	return w.tier.finishBind(r, to, file)
}

func (w *writes) makeSocketFile(r *request, p *place) answer {
	if p == nil {
		return w.unplaced(r)
	}
	e := edit{place: p, change: guard.Replace, special: true}
	return w.alter(r, e, func() error { return predictBind(p) })
}

// changeFile is for a change to a file's size or attributes.
func (w *writes) changeFile(r *request) answer {
	if isOnPathOnly(r) {
		return answer(unix.EBADF)
	}
	p := w.drafts.placeBehind(r)
	if p == nil {
		p = w.locate(r, r.Follows())
	}
	if p == nil && r.Lost == nil {
		if outcome, ok := w.tier.changeUnnamed(r); ok {
			return outcome
		}
	}
	if p == nil {
		return w.unplaced(r)
	}
	e := edit{place: p, change: guard.Attributes}
	switch {
	case r.Action == notify.Truncate:
		e.change = guard.Modify
	case namesUnknownOwner(r):
		return w.chownToUnknown(r, e)
	case r.Action == notify.Times && isOwnCharDevice(p):
		return succeed // touch /dev/null
	case r.Action == notify.Chmod && w.testsFileMode(r, p):
		if !r.mayActFor() {
			return proceed
		}
		return chmodAt(unix.AT_FDCWD, p.Path, uint32(r.Value()))
	}
	return w.alter(r, e, func() error { return predictFile(r, p) })
}

func isOwnCharDevice(p *place) bool {
	return p.Rule == cordon.RuleDevice && p.Is(unix.S_IFCHR) && !p.Unseen
}

// testsFileMode reports whether a chmod only flips the owner's execute bit of a protected config file.
// git init tries that, and would turn core.filemode off if it failed.
func (w *writes) testsFileMode(r *request, p *place) bool {
	flipped := (uint32(r.Value()) ^ p.Stat.Mode) & 0o7777
	return !p.Write && flipped == unix.S_IXUSR && w.guard.Vets(p.Path)
}
