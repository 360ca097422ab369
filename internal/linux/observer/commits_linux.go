package observer

import (
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitobject"
	"github.com/cordon-run/cordon/internal/git/provenance"
	"github.com/cordon-run/cordon/internal/host/guard"
)

// watchCommits starts on the workspace's repository, or on the one that the command may make.
func (o *Observer) watchCommits() error {
	o.commits = provenance.New(o.State, o.Rules.Workspace, o.Rules.Repo)
	if o.Scope < Writes && o.Rules.ChangesHost(o.commits.GitDir()) {
		return o.commits.Begin()
	}
	return nil
}

// mayMoveRef reports whether an edit can change where the repository's refs point.
func (o *Observer) mayMoveRef(e edit) bool {
	if !o.Rules.ChangesHost(e.path) {
		return false
	}
	if e.change == guard.Modify && e.is(unix.S_IFREG) && e.stat.Nlink > 1 {
		return true // its other name may be a ref
	}
	path, gitDir := strings.ToLower(e.path), strings.ToLower(o.commits.GitDir())
	if paths.Within(gitDir, path) {
		return true
	}
	return paths.Within(path, gitDir) && gitobject.HoldsRefs(path[len(gitDir)+1:])
}

// announce must come before an edit. If it fails, the edit must not be made.
func (o *Observer) announce(e edit) error {
	if o.commits.Begun() || !o.mayMoveRef(e) {
		return nil
	}
	return o.commits.Begin()
}

// rememberRefs is for a call that may move a ref unannounced. The history from before it stays trusted.
func (o *Observer) rememberRefs() {
	if o.Rules.Repo != nil && !o.refsRemembered && !o.commits.Begun() {
		o.refsRemembered = true
		o.commits.Remember(o.Guard.MayHaveChanged)
	}
}

// recordCommits is for when the last process is gone.
func (o *Observer) recordCommits() {
	if o.lastChange.IsZero() && !o.commits.Begun() {
		return
	}
	if !o.commits.Begun() && o.Guard.HasDoubts() {
		_ = o.commits.Suspect(o.Guard.MayHaveChanged) // on a full disk the run's own record fails too
	}
	o.commits.End()
}
