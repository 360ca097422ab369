package observer

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An edit is one change that a call would make.
type edit struct {
	*place
	change guard.Change
	// special is set where the observer will not act for the command, so that a
	// grant must name the folder. Above all that goes for symbolic links: one
	// made at a granted path would move the grant.
	special bool
	// exclusive is set for a name that must be new, and private if only its owner may use it.
	exclusive, private bool
	// makesDir is set if the new name is a directory's.
	makesDir bool
}

func (e edit) makesName() bool   { return e.change == guard.Create || e.change == guard.Replace }
func (e edit) changesName() bool { return e.makesName() || e.change == guard.Remove }

// stoppedBy names the rule that stops an edit, or returns "".
func (o *Observer) stoppedBy(e edit) cordon.Rule {
	switch {
	case e.Rule == cordon.RuleDevice:
		if !e.unseen && !e.changesName() && !paths.Within(e.path, "/proc/sys") {
			return "" // the sandbox's own devices and processes
		}
		return e.Rule
	case !e.Write:
		return e.WriteRule()
	case e.Store == access.Private:
		if folder := paths.Parent(e.path); e.hostOnly() && !e.makesName() || e.makesName() && !o.shown(folder) && paths.IsDir(folder) {
			return cordon.RuleOutside
		}
	case e.Store == access.Host:
		if e.special && o.Rules.Entry(e.path) {
			return cordon.RuleOutside
		}
		if o.Guard.Forbids(e.change, e.path) || o.plantsProgram(e) {
			return cordon.RuleProtected
		}
	}
	return ""
}

// alter judges a call that makes one edit. predict says what the call would do
// unconfined, and perform does it on the host.
func (o *Observer) alter(r *request, e edit, predict func() error, perform func() answer) answer {
	if e.detour != "" && predict() == nil {
		o.denyRead(r, e.place)
	}
	if o.followApply(r, e) {
		return answer(unix.EROFS)
	}
	if rule := o.stoppedBy(e); rule != "" {
		if outcome, staged := o.stage(r, e); staged {
			return outcome
		}
		if o.buildsOnStaged(r, e) {
			return o.denyWrite(r, o.grantFor(e), rule)
		}
		if err := predict(); err != nil {
			return unconfined(err)
		}
		return o.denyWrite(r, e, rule)
	}
	if e.change == guard.Remove && o.isIndexLock(e.path) {
		o.endCheckout(r) // `git restore` ends so, and does not look at the outcome
	}
	if r.held {
		return proceed
	}
	if err := o.allow(r, e); err != nil {
		return answerFor(err)
	}
	if o.Bare != nil {
		return o.actFor(r, e)
	}
	if e.changesName() && o.Rules.Entry(e.path) {
		return o.onBehalf(r, perform, e.path)
	}
	if o.stale(r, e.place, true) && !r.held {
		return o.repeat(r, e.place, cordon.OpWrite)
	}
	return proceed
}

// unconfined answers as the host would. A read-only mount says EROFS even to
// removing what is not there.
func unconfined(outcome error) answer {
	if errors.Is(outcome, errNoChange) {
		return succeed
	}
	return answerFor(outcome)
}

// allow notes an edit that is about to be made. If that fails, it must not be.
func (o *Observer) allow(r *request, e edit) error {
	if e.Store == access.Cache {
		if err := o.ChangingCache(); err != nil {
			return err
		}
	}
	if err := o.announce(e); err != nil {
		return err
	}
	o.followCheckout(r, e)
	if o.underWay(r); e.special || e.is(unix.S_IFLNK) {
		o.sights.disturb(r.now)
	}
	if e.change != guard.Remove {
		r.target = e.place
	}
	if e.makesName() && o.contest(e.path) {
		r.contested = true
	}
	if e.WritesHost() {
		o.touch(e.place)
		o.rebind(o.Rules.Root(e.path))
	}
	if e.makesName() {
		o.retractFor(e)
	}
	return nil
}

// retractFor withdraws the denials that a new name shows the command to do without.
func (o *Observer) retractFor(e edit) {
	// The command looked for a name in /tmp, and makes do with its own.
	if e.Store == access.Private {
		o.denials.retract(cordon.OpRead, e.path)
		o.denials.retract(cordon.OpWrite, e.path)
	}
	// It could not link a file, and copies it.
	if source, ok := o.links[e.path]; ok {
		delete(o.links, e.path)
		o.denials.retract(cordon.OpWrite, source)
	}
}

// touch notes a file of the host that may change. Temp files are no change, and a preview lists its own.
func (o *Observer) touch(p *place) {
	if !o.Rules.InSharedTemp(p.path) && !o.Rules.Previewed(p.path) {
		o.changes.touch(p)
	}
}

// unplaced is for a change whose path leads nowhere at the moment. If that is
// only the observer's failure, the guard would miss the change, so it is refused.
func (o *Observer) unplaced(r *request) answer {
	if r.lost != nil && r.action != actUnlink && r.action != actRmdir {
		return answerFor(r.lost)
	}
	if o.underWay(r); r.action == actSymlink || r.action == actLink || r.action == actRename {
		o.sights.disturb(r.now)
	}
	return proceed
}

func (o *Observer) denyWrite(r *request, e edit, rule cordon.Rule) answer {
	o.deny(r, cordon.OpWrite, e.path, rule, o.needs(r, e)...)
	o.noteDenial(r, e)
	switch {
	case e.Write && e.Store == access.Private:
		return answer(unix.ENOENT) // as the kernel says, so that mkdir -p goes on
	case !e.Read:
		return answer(unix.EACCES)
	}
	return answer(unix.EROFS)
}

func (o *Observer) openToWrite(r *request, p *place, how opening) answer {
	e := edit{place: p, change: guard.Modify}
	if how.has(unix.O_CREAT) && (!p.exists() || p.hostOnly() && p.Write) {
		e.change, e.exclusive, e.private = guard.Create, how.has(unix.O_EXCL), how.mode&0o077 == 0
	}
	return o.alter(r, e, func() error { return predictOpen(p, how) }, func() answer { return o.create(r, p.path, how) })
}

func (o *Observer) changeName(r *request) answer {
	p := o.locate(r, r.dir, r.path, false)
	if p == nil {
		return o.unplaced(r)
	}
	switch mode := r.arg(r.value); r.action {
	case actMkdir:
		perform := func() answer { return o.makeFolder(r, p.path, mode) }
		if !p.Write && !p.exists() && o.Rules.LeadsToEntry(p.path) {
			o.touch(p)
			return o.onBehalf(r, perform)
		}
		e := edit{place: p, change: guard.Create, makesDir: true, exclusive: true, private: mode&0o077 == 0}
		return o.alter(r, e, func() error { return predictCreate(p) }, perform)
	case actUnlink, actRmdir:
		folder := r.action == actRmdir || r.has(unix.AT_REMOVEDIR)
		e := edit{place: p, change: guard.Remove}
		return o.alter(r, e, func() error { return predictRemove(p, folder) }, func() answer { return o.remove(p.path, folder) })
	default:
		if r.action == actSymlink && p.WritesHost() && !p.exists() && o.denyBelow(r, p.path, true) {
			return answer(unix.EROFS)
		}
		return o.alter(r, edit{place: p, change: guard.Replace, special: true}, func() error {
			if kind := mode & unix.S_IFMT; (kind == unix.S_IFCHR || kind == unix.S_IFBLK) && unix.Geteuid() != 0 {
				return unix.EPERM
			}
			return predictCreate(p)
		}, nil)
	}
}

// denyBelow refuses to move or fill a folder that has protected names in it.
func (o *Observer) denyBelow(r *request, dir string, absentToo bool) bool {
	below := o.Guard.Below(dir, absentToo)
	for _, path := range below {
		o.deny(r, cordon.OpWrite, path, o.Rules.At(path).Rule, access.Need{Op: cordon.OpWrite, Path: path})
	}
	return len(below) > 0
}

func (o *Observer) changeFile(r *request) answer {
	p := o.locate(r, r.dir, r.path, !r.noFollow && !r.has(unix.AT_SYMLINK_NOFOLLOW))
	if p == nil && o.Bare != nil && r.lost == nil {
		return o.changeUnnamed(r)
	}
	if p == nil {
		return o.unplaced(r)
	}
	e := edit{place: p, change: guard.Attributes}
	switch mode := uint32(r.arg(r.value)) & 0o7777; {
	case r.action == actTruncate:
		e.change = guard.Modify
	case r.action == actTimes && p.Rule == cordon.RuleDevice && p.is(unix.S_IFCHR) && !p.unseen:
		return succeed // touch /dev/null
	case r.action == actChmod && !p.Write && mode^p.stat.Mode&0o7777 == unix.S_IXUSR && o.Guard.Vets(p.path):
		// git init tries this, and would turn core.filemode off if it failed.
		return o.onBehalf(r, func() answer { return chmodFile(p.path, mode) })
	}
	return o.alter(r, e, func() error { return predictFile(r, p) }, nil)
}
