package observer

import (
	"errors"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
)

func (o *Observer) rename(r *request) answer {
	flags := r.arg(r.flags)
	r.flags = 0 // they are not AT_ flags
	from, to := o.locate(r, r.dir, r.path, false), o.locate(r, r.toDir, r.to, false)
	if from == nil || to == nil {
		return o.unplaced(r)
	}
	exchange := flags&unix.RENAME_EXCHANGE != 0
	if from.is(unix.S_IFREG) && from.WritesHost() && paths.Parent(from.path) == paths.Parent(to.path) &&
		o.Guard.Vets(to.path) && !exchange && predictRename(from, to, flags) == nil {
		return o.replaceConfig(r, from, to)
	}
	edits := []edit{{place: from, change: guard.Remove}, {place: to, change: guard.Replace, special: from.is(unix.S_IFLNK)}}
	edits[1].makesDir = from.is(unix.S_IFDIR)
	if exchange {
		edits[0] = edit{place: from, change: guard.Replace, special: to.is(unix.S_IFLNK)}
	}
	if refusal := o.refuse(r, edits, func() error { return predictRename(from, to, flags) }); refusal != proceed {
		return refusal
	}
	folders := from.is(unix.S_IFDIR) || exchange && to.is(unix.S_IFDIR)
	if (folders || from.is(unix.S_IFLNK)) && predictRename(from, to, flags) == nil {
		if o.denyBelow(r, from.path, exchange) || o.denyBelow(r, to.path, true) {
			return answer(unix.EROFS)
		}
		if o.holdsLayer(from.path) {
			return answer(unix.EBUSY) // as for a mount point
		}
		if exchange {
			return answer(unix.EINVAL) // as a file system without it says; the guard cannot follow
		}
		if !o.Guard.Moving(from.path, to.path) {
			return o.denyWrite(r, edits[1], cordon.RuleProtected)
		}
	}
	if folders {
		o.sights.disturb(r.now)
		r.callers.disturb(r.now)
	}
	if o.isIndexLock(from.path) {
		if outcome := o.endCheckout(r); outcome != proceed {
			return outcome
		}
		_ = o.restatIndex(from.path) // without it, git's next refresh reads those files
	}
	r.source = from
	if err := errors.Join(o.allow(r, edits[0]), o.allow(r, edits[1])); err != nil {
		return answerFor(err)
	}
	return o.across(r, from, to, func(fromDir int, fromName string, toDir int, toName string) error {
		if o.carries(from, to) {
			return carry(fromDir, fromName, toDir, toName, uint(flags&unix.RENAME_NOREPLACE))
		}
		return unix.Renameat2(fromDir, fromName, toDir, toName, uint(flags&unix.RENAME_NOREPLACE))
	}, flags&^unix.RENAME_NOREPLACE == 0)
}

// refuse denies each edit that a rule stops, and returns proceed if none is.
func (o *Observer) refuse(r *request, edits []edit, predict func() error) answer {
	refusal := proceed
	for _, e := range edits {
		if rule := o.stoppedBy(e); rule != "" {
			if err := predict(); err != nil {
				return unconfined(err)
			}
			refusal = o.denyWrite(r, e, rule)
		}
	}
	return refusal
}

func (o *Observer) replaceConfig(r *request, lock, config *place) answer {
	o.underWay(r)
	o.contest(config.path)
	o.touch(config)
	o.touch(lock)
	return o.onBehalf(r, func() answer {
		err := o.Guard.ReplaceConfig(lock.path, config.path)
		if errors.Is(err, guard.ErrHarmful) {
			return o.denyWrite(r, edit{place: config}, cordon.RuleProtected)
		}
		return answerFor(err)
	})
}

func (o *Observer) link(r *request) answer {
	from, to := o.locate(r, r.dir, r.path, r.has(unix.AT_SYMLINK_FOLLOW)), o.locate(r, r.toDir, r.to, false)
	if to == nil || r.lost != nil {
		return o.unplaced(r)
	}
	predict := func() error { return predictLink(from, to) }
	e := edit{place: to, change: guard.Replace, special: from == nil || from.is(unix.S_IFLNK)}
	if refusal := o.refuse(r, []edit{e}, predict); refusal != proceed {
		return refusal
	}
	r.source = from
	if err := o.allow(r, e); err != nil {
		return answerFor(err)
	}
	if from == nil {
		return proceed
	}
	// A second name would make a file writable, so no grant is proposed. EXDEV
	// makes most programs copy instead.
	if rule := o.stoppedBy(edit{place: from, change: guard.Modify}); rule != "" {
		if err := predict(); err != nil {
			return unconfined(err)
		}
		if first := !o.denials.has(cordon.OpWrite, from.path); o.deny(r, cordon.OpWrite, from.path, rule) && first && len(o.links) < maxNoted {
			o.links[to.path] = from.path
		}
		return answer(unix.EXDEV)
	}
	return o.across(r, from, to, func(fromDir int, fromName string, toDir int, toName string) error {
		return unix.Linkat(fromDir, fromName, toDir, toName, 0)
	}, from.WritesHost() && to.WritesHost())
}
