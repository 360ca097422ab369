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

// place waits for the script's turn and makes the copy that it runs from.
// asked says that the call has already waited for a person.
func (s *scriptRun) place(ctx context.Context, asked bool) error {
	r, j := s.runner, s.job
	queued, err := r.awaitTurn(ctx, j)
	if err != nil {
		return err
	}
	// A grant may have ended meanwhile.
	if asked || queued {
		if err := s.checkGrant(ctx); err != nil {
			return err
		}
		if err := r.loadStanding(ctx, j); err != nil {
			return err
		}
	}
	if err := s.copySkill(r.trail().Dir()); err != nil {
		return cmp.Or(ctx.Err(), s.copyRefusal(err))
	}
	return nil
}

func (r *Runner) awaitTurn(ctx context.Context, j *job) (queued bool, err error) {
	caps := statedir.TurnCaps{
		PerTenant: cmp.Or(r.Scripts.PerTenant, defaultPerTenant),
		Total:     cmp.Or(r.Scripts.Total, defaultTotal),
	}
	if min(caps.PerTenant, caps.Total) < 0 {
		return false, cordon.GateEnabled.Refuse("use zero for the default", "a cap on scripts is negative")
	}
	ticket, err := statedir.DrawTicket(filepath.Join(r.trail().Dir(), "turns"), r.trail().Tenant(), caps)
	if err != nil {
		return false, r.unrecorded(ctx, err)
	}
	j.onRelease(ticket.Return)
	if due, err := ticket.Due(); due || err != nil {
		return false, r.unrecorded(ctx, err)
	}
	waiting, cancel := context.WithCancelCause(ctx)
	done := make(chan struct{})
	go func() {
		defer close(done)
		select {
		case <-j.streams.Signals:
			cancel(cordon.GateEnabled.Refuse("max_runs under [skills] caps the scripts that run at once",
				"a signal came while the script waited for its turn"))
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
func (s *scriptRun) copySkill(state string) error {
	j := s.job
	kept, err := statedir.OpenSkill(state, j.folder(), cmp.Or(j.Script.Dir, j.Args[0]))
	if err != nil {
		return err
	}
	j.onRelease(kept.Close)
	shown := *s.granted.tree
	hidden := func(e skilltree.Entry) bool { return s.plan.hidden[e.Path] }
	shown.Entries = slices.DeleteFunc(slices.Clone(shown.Entries), hidden)
	c := skilltree.Copy{Dir: kept.Copy, Notes: kept.Notes, Script: s.granted.file.Path}
	if j.Script.Dir == "" {
		temp, err := statedir.NewScratch(state, false)
		if err != nil {
			return err
		}
		j.onRelease(func() { _ = temp.Close(false) }) // the next sweep removes what is left
		c.Dir, c.Notes = temp.Workspace, ""
	}
	for _, place := range s.plan.places {
		s.plan.copies = append(s.plan.copies, cordon.Copy{Path: place, Source: c.Dir})
	}
	if s.plan.packages {
		s.plan.copies = append(s.plan.copies, cordon.Copy{Path: ownCache, Source: kept.Cache})
	}
	return kept.Update(func(alone bool) error {
		c.Alone = alone
		return shown.Place(c)
	})
}

// copyRefusal is the refusal for a skill whose copy could not be made.
func (s *scriptRun) copyRefusal(err error) error {
	if errors.Is(err, skilltree.ErrChanged) {
		return cordon.GateGrant.Refuse("run the script again", "in the skill %s, %v", s.job.Args[0], err)
	}
	return cordon.GateAudit.Refuse("free some space in the state folder; `cordon clean` removes this workspace's copies",
		"the skill's private copy cannot be made: %v", err)
}
