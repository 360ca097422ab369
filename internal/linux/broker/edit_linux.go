package broker

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An edit is one change that a call would make.
type edit struct {
	*place
	change guard.Change
	// special is set where the broker will not act for the command, so that a
	// grant must name the directory. Above all that goes for symlinks: one
	// made at a granted path would move the grant.
	special bool
	// exclusive is set for a name that must be new, and private if only its owner may use it.
	exclusive, private bool
	// makesDir is set if the new name is a directory's.
	makesDir bool
}

func (e edit) makesName() bool   { return e.change == guard.Create || e.change == guard.Replace }
func (e edit) changesName() bool { return e.makesName() || e.change == guard.Remove }

// stoppedBy names the rule that stops an edit, or returns "". The guard must see every edit through it.
func (s *sandbox) stoppedBy(e edit) cordon.Rule {
	switch {
	case e.Rule == cordon.RuleDevice:
		if !usesOwnDevice(e) {
			return e.Rule
		}
	case !e.Write:
		return e.WriteRule()
	case e.Store == access.Private:
		if meansHostTemp(s.view, e) {
			return cordon.RuleOutside
		}
	case e.Store == access.Host:
		if e.special && s.rules().Entry(e.Path) {
			return cordon.RuleOutside
		}
		if s.guard.ForbidsInWorktree(e.change, e.makesDir, e.Path) {
			return cordon.RuleProtected
		}
		if s.guard.Forbids(e.change, e.Path) || plantsProgram(s.rules(), e) {
			return cordon.RuleProtected
		}
		if s.plantsInRepository(e) {
			return cordon.RuleProtected
		}
	}
	return ""
}

// usesOwnDevice reports whether an edit in /dev or /proc is to the sandbox's own devices and processes.
func usesOwnDevice(e edit) bool {
	return !e.Unseen && !e.changesName() && !paths.Within(e.Path, "/proc/sys")
}

// meansHostTemp reports whether an edit in the private /tmp needs a file or directory that only the host's has.
func meansHostTemp(view *fileview.View, e edit) bool {
	if !e.makesName() {
		return e.HostOnly()
	}
	dir := paths.Parent(e.Path)
	return !view.Shows(dir) && paths.IsDir(dir)
}

// plantsProgram reports whether an edit could put a program on the caller's PATH under a name that no rule protects.
func plantsProgram(rules *access.Rules, e edit) bool {
	if e.changesName() && rules.Pinned(e.Path) {
		return true
	}
	fills := e.change == guard.Modify || e.makesName() && !e.makesDir
	return fills && rules.ShadowsProgram(e.Path)
}
