package access

import (
	"os"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// agentWorktrees is where in a project Claude Code checks out its worktrees.
const agentWorktrees = "/.claude/worktrees"

// openWorktrees makes each of them a part of the workspace again, with the same names protected in it.
// The directory around them stays protected, so no command can add or replace one.
func (c *compiler) openWorktrees(policy cordon.Policy) (worktrees []string) {
	r := c.rules
	dir := r.Workspace + agentWorktrees
	settings := paths.Parent(dir)
	onlyProtected := c.marks[settings] == markProtect && c.marks[dir] == 0
	if policy.Mode != cordon.ModeWorkspaceWrite || !onlyProtected || r.FoundAbsent(settings) {
		return nil
	}
	if c.resolve(dir) != dir || c.marks[r.Workspace]&markProtect != 0 {
		return nil
	}
	entries, _ := os.ReadDir(dir) // most projects have none
	for _, entry := range entries {
		top := dir + "/" + entry.Name()
		if !entry.IsDir() || c.marks[top] != 0 {
			continue
		}
		c.marks[top] |= markWorkspace
		worktrees = append(worktrees, top)
		for _, pattern := range within(top, policy.Files.Protect) {
			c.restrictAll(pattern, markProtect)
		}
		for _, pattern := range within(top, policy.Files.Hide) {
			c.restrictAll(pattern, markHide)
		}
		if repo := gitrepo.Find(top, r.Home); repo != nil && repo.Top == top {
			for _, path := range repo.Obeyed(r.Account) {
				c.restrictTree(path, markObeyed)
			}
		}
	}
	return worktrees
}

// within returns the patterns that start at the workspace, for another directory.
func within(dir string, patterns []string) (moved []string) {
	for _, pattern := range patterns {
		if !strings.HasPrefix(pattern, "~") && !paths.IsAbs(pattern) {
			moved = append(moved, paths.QuoteGlob(dir)+"/"+pattern)
		}
	}
	return moved
}
