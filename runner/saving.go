package runner

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// UndoLimits bounds what runs save for [Runner.Undo]. A zero field takes that of [DefaultUndoLimits].
type UndoLimits struct {
	// MaxSize is the bytes of old content that one run saves. A run that needs more cannot be undone.
	MaxSize int64
	// MaxTotal is that for all of a tenant's. The oldest make room.
	MaxTotal int64
	// Lifetime is how long one is kept after its last use.
	Lifetime time.Duration
}

// DefaultUndoLimits returns 2 GiB for one run, 8 GiB for all, and a week.
func DefaultUndoLimits() UndoLimits {
	return UndoLimits{MaxSize: 2 << 30, MaxTotal: 8 << 30, Lifetime: 7 * 24 * time.Hour}
}

// savingStep has the backend save what the job changes. A preview keeps its own changes.
func (r *Runner) savingStep(j *job) step {
	if j.Preview {
		return step{}
	}
	own, defaults := r.UndoLimits, DefaultUndoLimits()
	saving := cordon.Saving{
		Dir:       statedir.UndoDir(r.trail().Dir(), r.trail().Tenant()),
		Workspace: j.Policy.Workspace,
		MaxSize:   cmp.Or(own.MaxSize, defaults.MaxSize),
		MaxTotal:  cmp.Or(own.MaxTotal, defaults.MaxTotal),
		Lifetime:  cmp.Or(own.Lifetime, defaults.Lifetime),
	}
	return step{
		check: func(context.Context) error {
			if min(own.MaxSize, own.MaxTotal, int64(own.Lifetime)) < 0 {
				return cordon.GatePolicy.Refuse("use zero for the default", "a limit on undo is negative")
			}
			return nil
		},
		editCommand: func(cmd *cordon.Command) { cmd.Saving = saving },
		review:      func(result *cordon.Result) { reviewUndo(result, j.Scratch) },
	}
}

// reviewUndo speaks for a backend that saves nothing, and is silent about a run that changed nothing.
func reviewUndo(result *cordon.Result, scratch bool) {
	if undo := result.Undo; undo != nil {
		changedNothing := total(undo) == 0 && len(undo.LeftOut) == 0 && len(result.Changed) == 0
		if undo.Saved && changedNothing {
			result.Undo = nil
		}
		return
	}
	changed := result.Changed
	if scratch {
		changed = slices.DeleteFunc(slices.Clone(changed), func(path string) bool { return !paths.IsAbs(path) })
	}
	unknown := !scratch && slices.Contains(result.Enforcement.Missing, cordon.GuaranteeChanged)
	if len(changed) > 0 || unknown {
		result.Undo = &cordon.Undo{Reason: reasonUnsaved}
	}
}

func total(u *cordon.Undo) int { return u.Added + u.Changed + u.Deleted + u.Renamed }

const reasonUnsaved = "its backend did not save what it changed"
