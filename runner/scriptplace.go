package runner

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// placeScript waits for the script's turn and makes the copy that it runs from.
// asked says that the call has already waited for a person.
func (r *Runner) placeScript(ctx context.Context, j *job, asked bool) error {
	if j.Script == nil {
		return nil
	}
	queued, err := r.awaitTurn(ctx, j)
	if err != nil {
		return err
	}
	// A grant may have ended meanwhile.
	if asked || queued {
		if err := r.grantGate(ctx, j); err != nil {
			return err
		}
		if err := r.loadStanding(ctx, j); err != nil {
			return err
		}
	}
	if err := j.copySkill(r.trail().Dir()); err != nil {
		return cmp.Or(ctx.Err(), j.unplaced(err))
	}
	return nil
}

func (r *Runner) awaitTurn(ctx context.Context, j *job) (queued bool, err error) {
	caps := statedir.TurnCaps{PerTenant: cmp.Or(r.Scripts.PerTenant, defaultPerTenant), Total: cmp.Or(r.Scripts.Total, defaultTotal)}
	if min(caps.PerTenant, caps.Total) < 0 {
		return false, &cordon.Refusal{Gate: cordon.GateEnabled, Message: "a cap on scripts is negative", Hint: "use zero for the default"}
	}
	ticket, err := statedir.DrawTicket(filepath.Join(r.trail().Dir(), "turns"), r.trail().Tenant(), caps)
	if err != nil {
		return false, r.unrecorded(ctx, err)
	}
	j.held = append(j.held, ticket.Return)
	if due, err := ticket.Due(); due || err != nil {
		return false, r.unrecorded(ctx, err)
	}
	waiting, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-j.streams.Signals:
			cancel(&cordon.Refusal{Gate: cordon.GateEnabled, Message: "a signal came while the script waited for its turn", Hint: "max_runs under [skills] caps the scripts that run at once"})
		case <-waiting.Done():
		}
	}()
	err = ticket.Await(waiting)
	cancel(nil)
	<-done // the next signal is the script's
	if refusal, ok := errors.AsType[*cordon.Refusal](context.Cause(waiting)); ok {
		return true, refusal
	}
	return true, r.unrecorded(ctx, err)
}

// copySkill keeps the copy of a skill in a folder, with its state. A stored skill's lasts for one run.
func (j *job) copySkill(state string) error {
	kept, err := statedir.OpenSkill(state, j.folder(), cmp.Or(j.Script.Dir, j.Args[0]))
	if err != nil {
		return err
	}
	j.held = append(j.held, kept.Close)
	shown := *j.script.tree
	shown.Entries = slices.DeleteFunc(slices.Clone(shown.Entries), func(e skilltree.Entry) bool { return j.plan.hidden[e.Path] })
	c := skilltree.Copy{Dir: kept.Copy, Notes: kept.Notes, Script: j.script.file.Path}
	if j.Script.Dir == "" {
		temp, err := statedir.NewScratch(state, false)
		if err != nil {
			return err
		}
		j.held = append(j.held, func() { _ = temp.Close(false) }) // the next sweep removes what is left
		c.Dir, c.Notes = temp.Workspace, ""
	}
	for _, place := range j.plan.places {
		j.plan.copies = append(j.plan.copies, cordon.Copy{Path: place, Source: c.Dir})
	}
	if j.plan.packages {
		j.plan.copies = append(j.plan.copies, cordon.Copy{Path: ownCache, Source: kept.Cache})
	}
	return kept.Update(func(alone bool) error {
		c.Alone = alone
		return shown.Place(c)
	})
}
