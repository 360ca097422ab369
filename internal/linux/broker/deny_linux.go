package broker

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A denier is where every denial ends: with the Reporter, or in a question to a person.
type denier struct {
	*sandbox
	holds   *holds
	quiet   bool
	ownTemp ownTemp
}

// deny reports a denial or holds the call, and says whether it did. Noise gets neither.
func (d *denier) deny(r *request, op cordon.Op, target string, rule cordon.Rule, needs ...access.Need) bool {
	denial, reporting := d.describe(r, op, target, rule)
	if reporting == access.ReportOnFailure {
		d.reporter.DeniedInPassing(denial, needs...)
	}
	if reporting == access.ReportAlways && !d.holds.hold(r, denial, needs) {
		d.reporter.Denied(denial, needs...)
	}
	return reporting == access.ReportAlways
}

func (d *denier) describe(r *request, op cordon.Op, target string, rule cordon.Rule) (cordon.Denial, access.Reporting) {
	if d.quiet {
		return cordon.Denial{}, access.ReportNever
	}
	denial := cordon.Denial{Op: op, Target: target, Rule: rule, Program: r.Caller().Programs()[0]}
	reporting := d.rules().Reporting(op, target, r.Caller())
	if reporting == access.ReportAlways && d.ownTemp.covers(denial) {
		return denial, access.ReportOnFailure
	}
	return denial, reporting
}

// declinesWrite is for a program that asks whether it may write where it may not. If the write would be noise,
// the program is told the truth: a version manager would take the failure for a lock, and wait a minute.
func (d *denier) declinesWrite(r *request, p *place) bool {
	if d.rules().Reporting(cordon.OpWrite, p.Path, r.Caller()) != access.ReportOnFailure {
		return false
	}
	d.deny(r, cordon.OpWrite, p.Path, p.WriteRule(), access.Need{Op: cordon.OpWrite, Path: p.Path})
	return true
}

// denyLink proposes no grant, since a second name would make the file writable.
func (d *denier) denyLink(r *request, from, to *place, rule cordon.Rule) answer {
	denial, reporting := d.describe(r, cordon.OpWrite, from.Path, rule)
	if reporting == access.ReportAlways {
		d.reporter.LinkDenied(denial, to.Path)
	}
	return answer(unix.EXDEV) // which makes most programs copy instead
}

func (d *denier) denyWrite(r *request, e edit, rule cordon.Rule) answer {
	d.deny(r, cordon.OpWrite, e.Path, rule, needsOf(d.view, r, e)...)
	switch {
	case e.Write && e.Store == access.Private:
		return answer(unix.ENOENT) // as the kernel says, so that mkdir -p goes on
	case !e.Read:
		return answer(unix.EACCES)
	}
	return answer(unix.EROFS)
}

// denyBelow is for moving or filling a directory. It reports whether that has protected names in it.
func (d *denier) denyBelow(r *request, dir string, absentToo bool) bool {
	below := d.guard.Below(dir, absentToo)
	for _, path := range below {
		d.deny(r, cordon.OpWrite, path, d.rules().At(path).Rule, access.Need{Op: cordon.OpWrite, Path: path})
	}
	return len(below) > 0
}

// denyNewSecret is for a file that no rule hides yet. See [access.Rules.MayBeNewSecret].
func (d *denier) denyNewSecret(r *request, p *place) answer {
	d.deny(r, cordon.OpRead, p.Path, cordon.RuleHidden, access.Need{Op: cordon.OpRead, Path: p.Path})
	return answer(unix.EACCES)
}

// denyRead is for a place that is unseen, or lies behind an unseen symlink.
func (d *denier) denyRead(r *request, p *place) answer {
	if d.scope < notify.Reads {
		if d.tier.leaks(p) {
			return answer(unix.EACCES)
		}
		return proceed
	}
	// What lies behind a cover is reported when the call gets there.
	if r.trip == tripwire.AtGate && p.Detour == "" && !d.tier.leavesNameFree(p.Rule) {
		return proceed
	}
	target, rule := p.Path, p.Rule
	if p.Detour != "" && !p.Unseen {
		target, rule = p.Detour, d.rules().At(p.Detour).Rule
	}
	// Tools list the directories above their own, and for a scratch directory those are sealed.
	if rule == cordon.RuleSealed && (paths.Within(d.rules().Workspace, target) || d.tier.leadsToShown(target)) {
		return proceed
	}
	need := access.Need{Op: cordon.OpRead, Path: cmp.Or(p.Detour, p.Path)}
	if !d.deny(r, cordon.OpRead, target, rule, need) {
		// A tool does without an optional file that is missing, but often stops at one that it may not read.
		return answer(unix.ENOENT)
	}
	if d.tier.leavesNameFree(rule) {
		return proceed
	}
	return answer(unix.EACCES)
}
