package guard

import (
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// SweepWorkspace is [Guard.Sweep] for what a git in the workspace would read.
// A program that still runs may need the repositories that it keeps elsewhere, as in /tmp.
func (g *Guard) SweepWorkspace() {
	g.sweepNames()
	g.sweepReposAt(g.reposOfWorkspace())
}

func (g *Guard) reposOfWorkspace() (dirs []string) {
	repo := g.rules.Repo
	for dir := range g.repos {
		if paths.Within(dir, g.rules.Workspace) || repo != nil && paths.Within(dir, repo.Common) {
			dirs = append(dirs, dir)
		}
	}
	// The list grows, as a pointer is accepted for leading to a directory that is swept.
	for i := 0; i < len(dirs); i++ {
		targets := []string{gitrepo.CommonDir(dirs[i])}
		if gitrepo.IsDotGit(dirs[i]) {
			targets = append(targets, gitrepo.Pointer(paths.Parent(dirs[i])))
		}
		for _, target := range targets {
			if g.repos[target] != nil && !slices.Contains(dirs, target) {
				dirs = append(dirs, target)
			}
		}
	}
	slices.Sort(dirs)
	return dirs
}
