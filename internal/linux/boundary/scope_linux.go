package boundary

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// wantedScope is what the policy wants reported.
func (b *Boundary) wantedScope() notify.Scope {
	switch {
	case b.spec.Policy.Observe == cordon.ObserveOff:
		return notify.Nothing
	case b.spec.Policy.Observe == cordon.ObserveWrites:
		return notify.Writes
	case mayWalkOutside(b.spec.Command.Args, b.rules):
		return notify.Walks
	case slices.ContainsFunc(b.rules.Below(b.rules.Workspace), b.isHiddenFile):
		return notify.Walks // a search of the workspace would meet it
	}
	return notify.Reads
}

func (b *Boundary) isHiddenFile(node access.Node) bool {
	hidden := !node.Read && node.Outer.ShowsHost() && !b.rules.IsMasked(node.Path)
	return hidden && !paths.Absent(node.Path) && !paths.IsDir(node.Path)
}

// walkers open the files of a tree relative to its directories, which only the slowest scope observes.
var walkers = []string{"grep", "egrep", "fgrep", "rgrep", "tar"}

// mayWalkOutside guesses from a command's words whether it reads a tree beyond the workspace, where
// hidden files are. The guess decides only whether such a denial is reported, and never what is readable.
func mayWalkOutside(args []string, rules *access.Rules) bool {
	words := wordsOf(args)
	isWalker := func(word string) bool { return slices.Contains(walkers, path.Base(word)) }
	return slices.ContainsFunc(words, isWalker) && namesOutside(words, rules)
}

// namesOutside reports whether some word is a path out of the workspace, to its neighbours or the home directory.
func namesOutside(words []string, rules *access.Rules) bool {
	leaves := func(word string) bool {
		top, _, _ := strings.Cut(word, "/")
		if top != "" {
			return slices.Contains([]string{"..", "~", "$HOME", "${HOME}"}, top)
		}
		nearHome := paths.Within(word, rules.Home) || paths.Within(word, paths.Parent(rules.Workspace))
		return nearHome && !paths.Within(word, rules.Workspace)
	}
	return slices.ContainsFunc(words, leaves)
}

// wordsOf splits a command's arguments about as a shell would.
func wordsOf(args []string) []string {
	separates := func(c rune) bool { return strings.ContainsRune(" \t\n;&|()<>=`\"'", c) }
	return strings.FieldsFunc(strings.Join(args, " "), separates)
}
