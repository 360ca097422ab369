package broker

import (
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A grant in place is a new mount. A process that was in that directory already,
// or had it open, stays on the old one. For such a process the broker repeats
// the call in the sandbox's present view, where the mounts judge it as usual.

func (t *namespaceTier) finishProbe(r *request, p *place) answer {
	if t.isStale(r, p, cordon.OpRead) && p.Path != p.Start {
		return t.repeat(r, p, cordon.OpRead)
	}
	return proceed
}

func (t *namespaceTier) openToRead(r *request, p *place) (answer, bool) {
	if p.Exists() && t.isStale(r, p, cordon.OpRead) {
		return t.repeat(r, p, cordon.OpRead), true
	}
	return proceed, false
}

func (t *namespaceTier) isStale(r *request, p *place, op cordon.Op) bool {
	if !t.view.Widened() || p.Start == "" || !gained(t.view.FirstRules().At(p.Path), p.Verdict, op) {
		return false
	}
	start := r.Caller().Proc("cwd")
	if p.StartFD != unix.AT_FDCWD {
		start = r.Caller().FDPath(p.StartFD)
	}
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, start, 0, unix.STATX_MNT_ID, &stat)
	return err == nil && stat.Mnt_id != t.view.MountOf(p.Start)
}

// gained reports whether a grant has opened a path of the host for an operation.
func gained(before, now access.Verdict, op cordon.Op) bool {
	if !now.ShowsHost() {
		return false
	}
	if !before.ShowsHost() {
		return true
	}
	return op == cordon.OpWrite && now.WritesHost() && !before.WritesHost()
}

// repeat makes a call that is stale. One that it cannot make is denied, which leads to a second run.
func (t *namespaceTier) repeat(r *request, p *place, op cordon.Op) answer {
	if outcome := t.performInside(r, p); outcome != proceed {
		return outcome
	}
	return t.denyUntilNextRun(r, p, op)
}

// denyUntilNextRun proposes a grant in place again, for a run that has it from the start.
func (s *sandbox) denyUntilNextRun(r *request, p *place, op cordon.Op) answer {
	before := s.view.FirstRules().At(p.Path)
	rule, errno := before.Rule, unix.EACCES
	if op == cordon.OpWrite {
		rule, errno = before.WriteRule(), unix.EROFS
	}
	denial := cordon.Denial{Op: op, Target: p.Path, Rule: rule, Program: r.Caller().Programs()[0]}
	s.reporter.Denied(denial, access.Need{Op: op, Path: s.rules().Root(p.Path)})
	return answer(errno)
}

func (s *sandbox) performInside(r *request, p *place) answer {
	if !r.mayActFor() {
		return proceed
	}
	dir, err := s.view.Open(paths.Parent(p.Path), unix.O_DIRECTORY)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	return performAt(r, p, dir, filepath.Base(p.Path))
}
