package observer

import "github.com/cordon-run/cordon/internal/host/guard"

// plantsProgram reports whether an edit could put a program on the caller's PATH under a name that no rule protects.
func (o *Observer) plantsProgram(e edit) bool {
	if e.changesName() && o.Rules.Pinned(e.path) {
		return true
	}
	fills := e.change == guard.Modify || e.makesName() && !e.makesDir
	return fills && o.Rules.ShadowsProgram(e.path)
}
