package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An agent's worktree can be removed with the protected files in it, if none of those is the only copy.
// A command can only remove them with the whole, so that no worktree is left without its settings.
// Any program can pass for one that does, and gets no more than that.

// removeInWorktree takes the removals that would otherwise keep such a worktree.
func (w *writes) removeInWorktree(r *request, p *place) (outcome answer, handled bool) {
	top := w.rules().WorktreeAround(p.Path)
	if top == "" || !w.keepsWorktree(top, p) {
		return proceed, false
	}
	switch {
	case w.agent.cleansUp(r):
		// It lists a directory again before it removes that, so nothing can be put off.
		if err := predictRemove(p, r.RemovesDirectory()); err != nil {
			return answerFor(err), true
		}
	case !removesWorktree(w.view, r, top):
		return proceed, false
	case p.Is(unix.S_IFDIR) != r.RemovesDirectory():
		return proceed, false
	case p.Path != top:
		return succeed, true // put off until the top goes
	}
	return w.removeTree(r, top, p.Path), true
}

// keepsWorktree reports whether the usual rules or the mounts stop the removal of p.
func (w *writes) keepsWorktree(top string, p *place) bool {
	switch {
	case !p.Exists() || w.rules().Repo == nil || w.rules().Previewed(top):
		return false
	case p.Path == top || p.Path == top+"/.git" || !p.Write:
		return true
	}
	return p.Is(unix.S_IFDIR) && len(w.rules().Below(p.Path)) > 0
}

// removeTree removes path, which is the worktree at top or a part of it.
func (w *writes) removeTree(r *request, top, path string) answer {
	history, err := w.commits.run.History()
	if err != nil {
		return answerFor(err)
	}
	defer history.Close()
	steps, precious := w.guard.StepsToRemove(history, path)
	if precious != "" {
		need := access.Need{Op: cordon.OpWrite, Path: paths.Parent(top)}
		w.denier.deny(r, cordon.OpWrite, precious, cordon.RuleProtected, need)
		return answer(unix.EROFS)
	}
	if !r.mayActFor() {
		return answer(unix.EINTR)
	}
	w.activity.begin(r)
	for _, step := range steps {
		w.beforeStep(step)
	}
	err = w.guard.CheckOut(history, steps)
	w.fastPath.Invalidate(r.Now)
	w.clearCaches()
	if err != nil {
		return answerFor(err)
	}
	if !paths.Absent(path) {
		return answer(unix.ENOTEMPTY)
	}
	if path == top {
		w.forgetWorktree(top)
	}
	return succeed
}

func (w *writes) beforeStep(step guard.Step) {
	gone := &place{Path: step.Path, Verdict: w.rules().At(step.Path)}
	gone.HostFile, gone.HostDir = step.Path, paths.Parent(step.Path)
	_ = unix.Lstat(step.Path, &gone.Stat) // or it has gone already
	w.beforeChange(gone)
}

// forgetWorktree lets git go on to remove the record of a worktree that is gone.
func (w *writes) forgetWorktree(top string) {
	w.follow(w.closeWorktree(top))
	if w.agent != nil {
		delete(w.agent.worktrees, top)
	}
}
