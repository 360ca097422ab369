package boundary

import (
	"cmp"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// newSaver returns nil where the broker does not see each change.
func (b *Boundary) newSaver() *undo.Saver {
	if b.scope < notify.Writes {
		return nil
	}
	return undo.NewSaver(b.spec.Command, b.spec.Policy, b.rules)
}

// saved returns [cordon.Result.Undo]. ended says that the last process is gone.
func (b *Boundary) saved(rules *access.Rules, ended bool) *cordon.Undo {
	switch {
	case b.spec.Command.Saving.Dir == "":
		return nil
	case b.saver != nil && b.spec.Agent != nil:
		return nil // Cut has it
	case b.saver != nil && ended:
		return cmp.Or(b.saver.Finish(rules.MayHoldSecret), &cordon.Undo{Saved: true})
	case b.saver != nil:
		return cmp.Or(b.saver.SoFar(), &cordon.Undo{Saved: true})
	case !slices.ContainsFunc(rules.Nodes, access.Node.WritesHost):
		return &cordon.Undo{Saved: true}
	}
	return &cordon.Undo{Reason: "it was not observed, so Cordon did not see its changes"}
}
