package local

import (
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// walkers open the files of a tree relative to its directories, which only the slowest scope observes.
var walkers = []string{"grep", "egrep", "fgrep", "rgrep", "tar"}

// mayWalkOutside guesses from a command's words whether it reads a tree beyond the workspace, where
// hidden files are. The guess decides only whether such a denial is reported, and never what is readable.
func mayWalkOutside(args []string, rules *access.Rules) bool {
	separates := func(c rune) bool { return strings.ContainsRune(" \t\n;&|()<>=`\"'", c) }
	words := strings.FieldsFunc(strings.Join(args, " "), separates)
	isWalker := func(word string) bool { return slices.Contains(walkers, path.Base(word)) }
	leaves := func(word string) bool {
		top, _, _ := strings.Cut(word, "/")
		if top != "" {
			return slices.Contains([]string{"..", "~", "$HOME", "${HOME}"}, top)
		}
		nearHome := paths.Within(word, rules.Home) || paths.Within(word, paths.Parent(rules.Workspace))
		return nearHome && !paths.Within(word, rules.Workspace)
	}
	return slices.ContainsFunc(words, isWalker) && slices.ContainsFunc(words, leaves)
}
