package access

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// SplitDenials tells the denials that a result's elevation would lift from those that it would not.
func SplitDenials(result *cordon.Result) (lifted, staying []cordon.Denial) {
	for _, denial := range result.Denials {
		if stays(denial, result.Elevation) {
			staying = append(staying, denial)
		} else {
			lifted = append(lifted, denial)
		}
	}
	return lifted, staying
}

// stays goes by the rule where it can, as a grant may name another path than the denial that it lifts.
func stays(denial cordon.Denial, grant *cordon.Grant) bool {
	switch {
	case grant == nil:
		return true
	case denial.Rule == cordon.RuleHidden && denial.Op == cordon.OpWrite:
		return !paths.WithinAny(denial.Target, grant.Write)
	default:
		return slices.Contains([]cordon.Rule{cordon.RuleSetID, cordon.RuleSealed, cordon.RuleDevice, cordon.RuleNotTCP, cordon.RuleNewProgram}, denial.Rule)
	}
}
