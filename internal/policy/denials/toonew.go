package denials

import (
	"slices"

	"github.com/cordon-run/cordon"
)

// OnlyTooNew reports whether there are denials, and each is for a file that the next run can use with no grant.
func OnlyTooNew(list []cordon.Denial) bool {
	isOther := func(d cordon.Denial) bool { return d.Rule != cordon.RuleNewProgram }
	return len(list) > 0 && !slices.ContainsFunc(list, isOther)
}
