package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// Claude Code makes its worktrees below a protected name, and one outside would take up the settings in them.
// So the broker makes the empty directory, and protects in it what is protected in the workspace. Git's checkout
// can then put only what trusted commits have at those names.

func (a *agentCalls) leadsToWorktree(p *place) bool {
	const most = 256 // each adds to the rules
	return a.OpenWorktree != nil && len(a.worktrees) < most && a.rules().MayMakeForWorktree(p.Path)
}

func (a *agentCalls) mkdirForWorktree(r *request, p *place) answer {
	outcome := a.takeStep(r, p, guard.Step{Path: p.Path, Directory: true, Mode: r.Caller().ApplyUmask(r.Value())})
	if outcome != succeed || !a.rules().NamesWorktree(p.Path) {
		return outcome
	}
	rules, err := a.OpenWorktree(p.Path)
	if err != nil {
		a.inHostDir(p.Path, func(dir int, name string) error { return unlink(dir, name, true) })
		return a.deny(r, edit{place: p, change: guard.Create, makesDir: true}, cordon.RuleProtected)
	}
	a.follow(rules)
	a.worktrees[p.Path] = true
	return succeed
}

// copiesWorkspace reports whether a call gives a new worktree a protected directory or symlink that the workspace has.
// A checkout cannot stage a symlink, as git looks at it at once.
func (a *agentCalls) copiesWorkspace(r *request, p *place) bool {
	top := a.rules().WorktreeAround(p.Path)
	if !a.worktrees[top] || !a.guard.Tracks(p.Path) {
		return false
	}
	if r.Action == notify.Mkdir {
		return paths.StampOf(a.rules().Workspace + p.Path[len(top):]).Is(unix.S_IFDIR)
	}
	target, ok := r.Text(r.Args[0])
	return ok && target != "" && target == a.guard.LinkInWorkspace(p.Path)
}

func (a *agentCalls) copyToWorktree(r *request, p *place) answer {
	if r.Action == notify.Mkdir {
		return a.mkdirForWorktree(r, p)
	}
	return a.takeStep(r, p, guard.Step{Path: p.Path, Link: a.guard.LinkInWorkspace(p.Path)})
}

// takeStep makes a protected name, which the guard then takes for the person's.
func (a *agentCalls) takeStep(r *request, p *place, step guard.Step) answer {
	if !r.mayActFor() || !step.Directory && step.Link == "" {
		return answer(unix.EINTR)
	}
	a.activity.begin(r)
	a.beforeChange(p)
	defer a.clearCaches()
	a.fastPath.Invalidate(r.Now)
	return answerFor(a.guard.CheckOut(nil, []guard.Step{step}))
}

// keepsWorktree reports whether a removal by `git worktree` would fail for the protected names in a new worktree.
func (a *agentCalls) keepsWorktree(r *request, p *place) bool {
	top := a.rules().WorktreeAround(p.Path)
	if !a.worktrees[top] {
		return false
	}
	stays := p.Path == top || !p.Write || len(a.guard.Below(p.Path, false)) > 0
	return stays && gitCommand(r.Caller()) == "worktree"
}

// removeInWorktree puts those off until the worktree itself goes, so that none is left without its settings.
func (a *agentCalls) removeInWorktree(r *request, p *place) answer {
	if !a.worktrees[p.Path] {
		return succeed
	}
	history, err := a.commits.run.History()
	if err != nil {
		return answerFor(err)
	}
	defer history.Close()
	steps, precious := a.guard.StepsToRemove(history, p.Path)
	if precious != "" {
		a.denier.deny(r, cordon.OpWrite, precious, cordon.RuleProtected)
		return answer(unix.EROFS)
	}
	if !r.mayActFor() {
		return answer(unix.EINTR)
	}
	a.activity.begin(r)
	for _, step := range steps {
		gone := &place{Path: step.Path, Verdict: a.rules().At(step.Path)}
		gone.HostFile, gone.HostDir = step.Path, paths.Parent(step.Path)
		_ = unix.Lstat(step.Path, &gone.Stat) // or it has gone already
		a.beforeChange(gone)
	}
	err = a.guard.CheckOut(history, steps)
	a.fastPath.Invalidate(r.Now)
	a.clearCaches()
	return answerFor(err)
}
