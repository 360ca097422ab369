package preview

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/git/provenance"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An Order is to apply a preview, to undo that, or to discard it.
type Order struct {
	Run, By string
	Undo    bool
	// Seen, if set, is the [Summary.State] that the preview must be in.
	Seen string
	// OnlyOpen keeps a discard from taking away an undo.
	OnlyOpen bool
	// DryRun only checks that it could be carried out now.
	DryRun bool
	// Hide and Protect add to what the run's own policy closed.
	Hide, Protect []string
}

// Apply carries out an order, whole or not at all. It is on record before it changes anything.
func (s *Store) Apply(ctx context.Context, o Order) (summary Summary, err error) {
	err = s.with(o.Run, func(k *kept) error {
		defer func() { summary = k.summary() }()
		release, alone := statedir.Exclude(s.State, k.Tops[0])
		defer release()
		w, err := k.plan(o, alone)
		if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
			// The refusal stands whether or not it can be recorded.
			_ = s.Record(o.Run, trail.PreviewEvent{Action: journal{Undo: o.Undo}.action(), Outcome: trail.PreviewRefused, By: o.By, Reason: refusal.Message})
		}
		if err != nil || o.DryRun {
			return err
		}
		if !o.Undo {
			commits, err := provenance.Begin(s.State, k.Policy.Workspace)
			if err != nil {
				return err
			}
			defer commits.End()
		}
		return w.run(ctx)
	})
	return summary, err
}

// plan checks all that can be checked beforehand.
func (k *kept) plan(o Order, alone bool) (*swap, error) {
	if err := k.checkSeen(o.Seen); err != nil {
		return nil, err
	}
	switch {
	case k.interrupted():
		return nil, refuse(cordon.GateArguments, "`cordon previews` says why; `cordon discard "+k.Run+"` leaves the files as they are", "run %s is half applied or undone", k.Run)
	case o.Undo && k.state != stateApplied:
		return nil, refuse(cordon.GateArguments, "`cordon discard "+k.Run+"` drops its preview", "run %s is not applied, so there is nothing to undo", k.Run)
	case !o.Undo && k.state != stateOpen:
		return nil, refuse(cordon.GateArguments, "`cordon undo "+k.Run+"` takes it back", "run %s is applied already", k.Run)
	}
	policy, _ := access.Tighten(k.Policy, cordon.Policy{Files: cordon.Files{Hide: o.Hide, Protect: o.Protect}})
	rules, err := access.Compile(policy, nil)
	if err != nil {
		return nil, err
	}
	w, err := k.newSwap(journal{Undo: o.Undo, By: o.By, Tag: trail.NewID()})
	if err != nil {
		return nil, err
	}
	if stopped := k.forbidden(rules, w.changes, o.Undo); len(stopped) > 0 {
		names := slices.SortedFunc(maps.Keys(stopped), spot.compare)
		return nil, refuse(cordon.GatePolicy, "`cordon policy check write PATH` shows the rule", "nothing was changed, as the policy now keeps run %s from writing %s (%s)", k.Run, k.some(names), stopped[names[0]])
	}
	// A command could change such a file between the judging and the swap.
	if i := slices.IndexFunc(w.changes, func(c change) bool { return k.obeyed(rules, c) }); i >= 0 && !alone {
		return nil, refuse(cordon.GatePolicy, "try again once `cordon runs` and `cordon sandbox list` show none there",
			"nothing was changed: git obeys %s, which cannot be replaced while a command runs in the workspace", k.some([]spot{w.changes[i].spot}))
	}
	conflicts, err := w.conflicts()
	if len(conflicts) > 0 {
		return nil, w.conflict(conflicts)
	}
	return w, cmp.Or(err, w.noteModes())
}

func (k *kept) some(spots []spot) string {
	names := make([]string, len(spots))
	for i, at := range spots {
		names[i] = k.shown(at)
	}
	return textfmt.Some(names, 10)
}

func (w *swap) conflict(spots []spot) error {
	hint, since := "run the command again to get a new preview", "run "+w.Run+" began"
	if w.Undo {
		hint, since = "put that back as it was, or move it away, and try again", "run "+w.Run+" was applied"
	}
	return refuse(cordon.GateArguments, hint, "nothing was changed, as %s changed since %s", w.some(spots), since)
}

// run goes through the states. A crash in any is for [kept.recover].
func (w *swap) run(ctx context.Context) error {
	err := w.begin()
	if err != nil {
		return err
	}
	for _, step := range []func() error{
		w.openFolders, func() error { return w.stage(ctx) }, ctx.Err,
		func() error { return w.enter(stateSwapping) }, w.swapAll,
		func() error { return w.enter(stateSwapped) },
	} {
		if err == nil {
			err = step()
		}
	}
	event, endErr := w.end(err)
	_, refused := errors.AsType[*cordon.Refusal](err)
	switch {
	case endErr != nil && err != nil:
		return fmt.Errorf("%w; the next command goes on with the rolling back, which failed too: %w", err, endErr)
	case endErr != nil:
		return fmt.Errorf("the changes are made, and the next command finishes the rest: %w", endErr)
	case err != nil && !refused:
		return fmt.Errorf("nothing was changed: %w", err)
	case err == nil && len(event.Left) > 0:
		return fmt.Errorf("the changes are made, but the old files in %s could not be removed", textfmt.Some(event.Left, 5))
	}
	return err
}

// begin writes the journal before the record, so that whatever is on record as begun gets an end.
func (w *swap) begin() error {
	was := w.state
	err := writeJSON(w.marker(), w.journal, true)
	if err == nil {
		err = w.enter(stateStaging)
	}
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err = w.store.Record(w.Run, w.event(trail.PreviewBegun)); err != nil {
		_ = w.enter(was) // or else it is rolled back
	}
	return err
}

func (k *kept) recover() (trail.PreviewEvent, error) {
	var j journal
	if err := readJSON(k.marker(), &j); err != nil {
		return trail.PreviewEvent{}, err
	}
	release, _ := statedir.Exclude(k.store.State, k.Tops[0])
	defer release()
	w, err := k.newSwap(j)
	if err == nil {
		err = w.openFolders()
	}
	if err != nil {
		return trail.PreviewEvent{}, err
	}
	return w.end(errors.New("it was interrupted"))
}

// end finishes a swap that is made, and rolls back any other for this cause. It can be repeated.
func (w *swap) end(cause error) (event trail.PreviewEvent, err error) {
	made := w.state == stateSwapped
	if event = w.event(trail.PreviewDone); !made {
		event.Outcome, event.Reason = trail.PreviewRolledBack, cause.Error()
	}
	if w.state == stateSwapping {
		if event.Left, err = w.rollBack(); err != nil {
			return event, err
		}
		// Once the temp files go, a second rolling back could not tell what had been swapped.
		if err := w.enter(stateStaging); err != nil {
			return event, err
		}
	}
	left, err := w.clear(made)
	if event.Left = append(event.Left, left...); err != nil {
		return event, err
	}
	next := stateApplied
	if made == w.Undo {
		next = stateOpen
		// Some of it is the workspace's own files by another name.
		if err := cmp.Or(w.store.step("drop the undo"), statedir.Remove(w.undoDir())); err != nil {
			return event, err
		}
	}
	if err := w.store.Record(w.Run, event); err != nil {
		return event, err
	}
	w.since = time.Now()
	return event, cmp.Or(os.Chtimes(w.marker(), w.since, w.since), w.enter(next))
}
