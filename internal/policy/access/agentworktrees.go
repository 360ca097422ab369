package access

import (
	"cmp"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// agentWorktrees is where in a project Claude Code checks out its worktrees.
const agentWorktrees = "/.claude/worktrees"

// openWorktrees makes each of them a part of the workspace again, with the same names protected in it.
// The directory around them stays protected, so no command can add or replace one.
// A confined agent has [Rules.WithWorktree].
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
			c.noteRecord(repo)
			for _, path := range repo.Obeyed(r.Account) {
				c.restrictTree(path, markObeyed)
			}
		}
	}
	return worktrees
}

func (c *compiler) noteRecord(worktree *gitrepo.Repo) {
	r := c.rules
	if r.Repo == nil || worktree.Common != r.Repo.Common || worktree.Dir == worktree.Common {
		return
	}
	if r.records == nil {
		r.records = map[string]string{}
	}
	r.records[worktree.Top] = worktree.Dir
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

// HasWorktrees reports whether any of an agent's worktrees is open.
func (r *Rules) HasWorktrees() bool { return len(r.worktrees) > 0 }

// WorktreeAround returns the top of the open worktree that holds path, or "".
func (r *Rules) WorktreeAround(path string) string {
	for _, top := range r.worktrees {
		if paths.Within(path, top) {
			return top
		}
	}
	return ""
}

// NamesWorktree reports whether path is where the top of an agent's worktree would be.
func (r *Rules) NamesWorktree(path string) bool {
	return paths.Parent(path) == r.Workspace+agentWorktrees
}

// MayMakeForWorktree reports whether an agent may have this directory made: the top of a worktree, or one on the way.
// It is false once the policy says more of the place than that its settings are protected.
func (r *Rules) MayMakeForWorktree(path string) bool {
	dir := r.Workspace + agentWorktrees
	settings := paths.Parent(dir)
	switch {
	case path != settings && path != dir && !r.NamesWorktree(path):
		return false
	case r.Repo == nil || r.Repo.Top != r.Workspace || !r.At(r.Workspace).WritesHost():
		return false
	case r.marks[settings] != markProtect || r.marks[dir] != 0:
		return false
	}
	return !r.NamesWorktree(path) || r.marks[path]&^markWorkspace == 0
}

// WithWorktree returns the rules with a new, empty worktree open.
// What the policy protects or hides in the workspace, it does there too.
func (r *Rules) WithWorktree(top string) (*Rules, error) {
	wider := *r
	c := compiler{rules: &wider, marks: maps.Clone(r.marks)}
	c.closeWorktree(top) // another run may have removed one of this name
	wider.worktrees = append(wider.worktrees, top)
	c.marks[top] |= markWorkspace
	for path, m := range r.marks {
		name, inside := strings.CutPrefix(path, r.Workspace+"/")
		if !inside || gitrepo.InDotGit("/"+name) || paths.Within(path, r.Workspace+agentWorktrees) {
			continue
		}
		if m&(markObeyed|markProtect|markLock) != 0 {
			c.marks[top+"/"+name] |= markProtect
		}
		if m&(markHide|markMask) != 0 && m&(markFound|markRead) == 0 {
			c.marks[top+"/"+name] |= markHide
		}
	}
	c.settle(r.top)
	return &wider, cmp.Or(c.err, c.check())
}

// WithoutWorktree returns the rules for when a worktree is gone. It also returns the directory in
// which git has its record, if that was protected. It no longer is.
func (r *Rules) WithoutWorktree(top string) (rules *Rules, record string) {
	next := *r
	c := compiler{rules: &next, marks: maps.Clone(r.marks)}
	c.closeWorktree(top)
	next.settle(c.marks, r.top)
	return &next, r.records[top]
}

func (c *compiler) closeWorktree(top string) {
	r := c.rules
	r.worktrees = slices.DeleteFunc(slices.Clone(r.worktrees), func(other string) bool { return other == top })
	c.marks[top] &^= markWorkspace
	c.marks[top+"/.git"] &^= markObeyed
	record, known := r.records[top]
	if !known {
		return
	}
	for _, name := range []string{"commondir", "gitdir", "config.worktree"} {
		c.marks[record+"/"+name] &^= markObeyed
	}
}
