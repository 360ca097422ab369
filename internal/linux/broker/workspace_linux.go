package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// The workspace's own name is in the directory above it, which the command may not change.

// takesWorkspaceName reports whether a removal or a rename of p needs a grant for that reason.
func (w *writes) takesWorkspaceName(r *request, p *place) bool {
	rules := w.rules()
	if p.Path != rules.Workspace || !p.WritesHost() {
		return false
	}
	if rules.At(paths.Parent(p.Path)).WritesHost() {
		return false
	}
	// The broker removes a granted name, but moves none that has rules below it.
	return r.Action == notify.Rename || !rules.Entry(p.Path)
}

// denyWorkspaceName is for such a call. predicted is what it would return with no sandbox.
func (w *writes) denyWorkspaceName(r *request, predicted error) answer {
	if predicted != nil {
		return unconfined(predicted)
	}
	rules := w.rules()
	parent := paths.Parent(rules.Workspace)
	needs := []access.Need{{Op: cordon.OpWrite, Path: rules.Workspace}}
	switch {
	case rules.Previewed(rules.Workspace), rules.At(parent).Rule == cordon.RuleSealed:
		needs = nil // it is a layer or a directory of Cordon's
	case r.Action == notify.Rename:
		needs[0].Path = parent
	}
	w.denier.deny(r, cordon.OpWrite, rules.Workspace, cordon.RuleOutside, needs...)
	return answer(unix.EROFS)
}
