package filetree

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// Withhold takes out of the changes what the policy forbids, with all that depends on it. The result gets the
// denials and, as conflicts, the files whose removal is left out only because it may depend on them.
func (j *Journal) Withhold(rules *access.Rules, evidence cordon.Evidence, result *cordon.Result) {
	stopped := j.forbidden(rules, j.Changes, false)
	if len(stopped) == 0 {
		return
	}
	var denied denials.List
	dropped := map[Location]bool{}
	for _, c := range j.Changes {
		at := c.At()
		if stopped[at] == "" {
			continue
		}
		if !at.Below(dropped) {
			denyWrite(&denied, rules, j.Roots.Full(at), stopped[at], evidence)
		}
		dropped[at] = !c.keepsDir()
		// Git would take the rest of a new worktree's directory for a broken one, and keep its branch locked.
		if j.isCommonDirOfNewWorktree(at) {
			dropped[at.Parent()] = true
		}
	}
	denied.MergeInto(result, rules)

	withheld := map[Location]bool{}
	for _, c := range j.Changes {
		at := c.At()
		withheld[at] = stopped[at] != "" || dropped[at] || at.Below(dropped)
	}
	unchanged, edited := j.sourcesOfDeniedMoves(stopped, withheld)
	for _, at := range slices.Concat(unchanged, edited) {
		withheld[at] = true
	}
	for _, at := range edited[:min(len(edited), MaxListed)] {
		result.Conflicts = append(result.Conflicts, j.Roots.Display(at))
	}
	j.Changes = without(j.Changes, withheld)
}

func (j *Journal) isCommonDirOfNewWorktree(at Location) bool {
	dir := at.Parent()
	return at.Name() == "commondir" && dir.Parent().Name() == "worktrees" && paths.Absent(j.Roots.Full(dir))
}

// without drops the withheld changes, and those that would take away a directory above a file that thereby remains.
func without(changes []Change, withheld map[Location]bool) []Change {
	needed := map[Location]bool{}
	for _, c := range changes {
		if !withheld[c.At()] || c.Adds() {
			continue
		}
		for at := c.At(); at.Path != "."; at = at.Parent() {
			needed[at.Parent()] = true
		}
	}
	return slices.DeleteFunc(changes, func(c Change) bool { return withheld[c.At()] || needed[c.At()] && !c.keepsDir() })
}

// sourcesOfDeniedMoves is [findDeniedMoves] across the roots.
func (j *Journal) sourcesOfDeniedMoves(
	stopped map[Location]cordon.Rule, withheld map[Location]bool,
) (unchanged, edited []Location) {
	var allowed, denied []Change
	locations := map[string]Location{}
	for _, c := range j.Changes {
		at := c.At()
		name := at.Path
		if at.Root > 0 {
			name = "../.git/" + name // a git directory, whatever its real name
		}
		locations[name] = at
		c.Before.Path, c.After.Path = name, name
		if !withheld[at] {
			allowed = append(allowed, c)
			continue
		}
		// Git fills a new worktree's directory itself, so its files match a removal only by their content.
		if stopped[at] == "" && at.Parent().within("worktrees") {
			c.Before = c.After
		}
		denied = append(denied, c)
	}
	moves := findDeniedMoves(allowed, denied)
	for _, e := range moves.unchanged {
		unchanged = append(unchanged, locations[e.Path])
	}
	for _, e := range moves.edited {
		edited = append(edited, locations[e.Path])
	}
	return unchanged, edited
}

// denyWrite adds a forbidden change to a list, unless the policy calls it noise.
func denyWrite(list *denials.List, rules *access.Rules, target string, rule cordon.Rule, evidence cordon.Evidence) {
	if rules.Ignored(cordon.OpWrite, target) {
		return
	}
	denial := cordon.Denial{Op: cordon.OpWrite, Target: target, Rule: rule, Evidence: evidence}
	list.Add(denial, access.Need{Op: cordon.OpWrite, Path: target})
}
