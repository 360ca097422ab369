package filetree

import (
	"io/fs"
	"maps"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A journal's changes are judged by [Folder.Forbidden] too. They are made all or not at all, so a
// removal among them is certain, and that allows two exceptions: a moved repository, and an undo.

// Forbidden returns, in order, the changes that the policy forbids, and the rule that stops the first.
func (t *Transaction) Forbidden(rules *access.Rules) ([]Location, cordon.Rule) {
	stopped := t.journal.forbidden(rules, t.changes, t.Undo)
	if len(stopped) == 0 {
		return nil, ""
	}
	all := slices.SortedFunc(maps.Keys(stopped), Location.compare)
	return all, stopped[all[0]]
}

// FirstThatGitObeys finds a change of something that git would act on outside any sandbox.
// A command that is running could alter such a file between the judging and the swap.
func (t *Transaction) FirstThatGitObeys(rules *access.Rules) (at Location, found bool) {
	for _, c := range t.changes {
		full := t.roots.Full(c.At())
		writesSetting := !c.Removes() && gitrepo.Obeys(full)
		if writesSetting || gitrepo.IsDotGit(full) || rules.OnlyGitProtects(full) {
			return c.At(), true
		}
	}
	return Location{}, false
}

// forbidden names the rule that stops each change that must not be made.
func (j *Journal) forbidden(rules *access.Rules, changes []Change, undo bool) map[Location]cordon.Rule {
	stopped := map[Location]cordon.Rule{}
	for i, root := range j.Roots {
		inRoot := slices.DeleteFunc(slices.Clone(changes), func(c Change) bool { return c.Root != i })
		folder := Folder{Path: root, Source: root, Rules: rules}
		for name, rule := range folder.Forbidden(inRoot, j.OpenContent) {
			stopped[Location{i, name}] = rule
		}
	}
	if len(stopped) == 0 {
		return stopped
	}
	x := j.exceptions(rules, changes, stopped)
	for _, c := range changes {
		if stopped[c.At()] != cordon.RuleProtected {
			continue
		}
		if x.movesWithItsRepository(c) || undo && x.restoresRepository(c.At()) {
			delete(stopped, c.At())
		}
	}
	return stopped
}

type exceptions struct {
	roots Roots
	rules *access.Rules
	// removed has the files that are taken out of a git directory, and newHeads the directories that get a HEAD.
	removed  map[gitFile]bool
	newHeads map[Location]bool
}

func (j *Journal) exceptions(rules *access.Rules, changes []Change, stopped map[Location]cordon.Rule) exceptions {
	x := exceptions{roots: j.Roots, rules: rules, removed: map[gitFile]bool{}, newHeads: map[Location]bool{}}
	for _, c := range changes {
		at := c.At()
		if c.Adds() && at.Name() == "HEAD" {
			x.newHeads[at.Parent()] = true
		}
		if !c.Removes() || stopped[at] != "" {
			continue
		}
		if was := gitFileOf(c.Before); was.name != "" && x.isLive(at) {
			x.removed[was] = true
		}
	}
	return x
}

// movesWithItsRepository is true for a hook or a setting that git obeyed already, in the repository's old place.
func (x exceptions) movesWithItsRepository(c Change) bool {
	return c.After.Kind == File && x.removed[gitFileOf(c.After)] && x.rules.At(x.roots.Full(c.At())).WritesHost()
}

// restoresRepository is true for a file of a git directory that nothing but git's rules protect.
// An undo may bring that back, as it was the user's own.
func (x exceptions) restoresRepository(at Location) bool {
	full := x.roots.Full(at)
	if x.rules.At(full).WritesHost() {
		return at.within(".git") || at.Below(x.newHeads)
	}
	return at.within(".git") && x.rules.OnlyGitProtects(x.rules.Root(full))
}

// isLive reports whether a hook or a setting is in a git directory. Anywhere else, a command could have written it.
func (x exceptions) isLive(at Location) bool {
	dir := at.Parent()
	for up := dir; up.Path != "." && up.Name() != ".git"; up = up.Parent() {
		if up.Name() == "hooks" {
			dir = up.Parent()
		}
	}
	return gitrepo.IsGitDir(x.roots.Full(dir))
}

// A gitFile is all that git goes by in a file of its directory, wherever the repository is.
type gitFile struct {
	name, sum string
	kind      Kind
	mode      fs.FileMode
}

func gitFileOf(e Entry) gitFile {
	_, name, _ := strings.Cut("/"+e.Path, "/.git/")
	return gitFile{name: name, sum: e.Sum, kind: e.Kind, mode: e.Mode}
}
