package local

import (
	"strings"
	"testing"
)

func TestAWalkThatMeetsALateFileIsToldWhy(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		// In a file, so that the command line does not show that it leaves the workspace.
		r.Write("$WS/search", "grep -r needle ~/notes")
		result := r.meanwhile("mkdir ~/notes; echo needle >~/notes/f; touch ~/unread", "sh search")
		r.expect(len(result.Hints) == 1 && strings.HasPrefix(result.Hints[0], r.Dir+"/notes came during the run"), result, "one hint")

		result = r.meanwhile("touch ~/also-unread", "sh search")
		r.expect(result.ExitCode == 0 && len(result.Hints) == 0, result, "success in the next run")
	})
}
