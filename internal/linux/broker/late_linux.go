package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
)

// lateFiles opens the files that Landlock has no rule for in a sandbox with namespaces. See package spread.
type lateFiles struct {
	*sandbox
	denier *denier
	opener *opener
}

// has reports whether Landlock would stop an open that the policy allows.
func (l *lateFiles) has(r *request, p *place) bool {
	if r.held || r.trip != 0 || r.how.Flags&unix.O_ACCMODE == unix.O_WRONLY {
		return false
	}
	opensNoFile := p.Is(unix.S_IFDIR) || p.Is(unix.S_IFLNK) || wantsOtherType(r, p)
	if opensNoFile && !r.how.Has(unix.O_TMPFILE) {
		return false
	}
	return l.lacksRule(p)
}

func (l *lateFiles) lacksRule(p *place) bool {
	return p.Seen() && p.ShowsHost() && l.spread.Lacks(p.Path)
}

func (l *lateFiles) open(r *request, p *place) answer {
	if l.rules().SpellsHidden(p.Path) {
		return answer(unix.EACCES)
	}
	if l.rules().MayBeNewSecret(p.Path, l.spread.Listed) {
		return l.denier.denyNewSecret(r, p)
	}
	if !p.Write {
		r.how.Flags &^= unix.O_CREAT
	}
	outcome := proceed
	if l.opener.opensAlike(r) {
		outcome = l.performInside(r, p)
	}
	if outcome == proceed && r.waiting() {
		l.explain(r, p)
	}
	return outcome
}

// explainExec is all that can be done for a program: the broker cannot execute a file for the command.
func (l *lateFiles) explainExec(r *request, p *place) {
	if p.Is(unix.S_IFREG) && l.lacksRule(p) && permitted(p.Path, unix.X_OK) == nil {
		l.explain(r, p)
	}
}

func (l *lateFiles) explain(r *request, p *place) {
	first := l.view.FirstRules().At(p.Path)
	switch {
	case gained(first, p.Verdict, cordon.OpWrite) && p.Write:
		l.denyUntilNextRun(r, p, cordon.OpWrite)
	case gained(first, p.Verdict, cordon.OpRead):
		l.denyUntilNextRun(r, p, cordon.OpRead)
	default:
		l.denier.deny(r, cordon.OpRead, p.Path, cordon.RuleNewProgram)
	}
}
