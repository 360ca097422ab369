package filetree

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A transaction takes a journal through these states, and for an undo from applied to open:
//
//	open ──► staging ──► swapping ──► swapped ──► applied
//	  ▲         │  ▲         │
//	  └─────────┘  └─────────┘  rolled back, after an error or a crash

// An Intent is what a recovery needs besides the changes.
type Intent struct {
	Undo bool   `json:"undo"`
	By   string `json:"by"`
	// Tag is unique, and is in the names of the temporary files.
	Tag string `json:"tag"`
	// Cause is the owner's word for why it was begun.
	Cause string `json:"cause,omitempty"`
	// Modes is filled by [Transaction.Check].
	Modes []modeStep `json:"modes"`
}

// An Outcome is how far a transaction has come.
type Outcome int

// The outcomes. Each transaction that is on record as begun gets one of the others.
const (
	Begun Outcome = iota
	Done
	RolledBack
)

// An Event is what the audit trail gets of a transaction.
type Event struct {
	Intent
	Outcome Outcome
	// Reason says why it was rolled back.
	Reason string
	// Left has the files that it could not remove, or under which it kept a person's edits.
	Left []string
}

// A Transaction is one apply or undo, whole or not at all. It builds each new file or tree beside
// its place, so that a full disk shows before anything has changed, and then only renames.
type Transaction struct {
	Intent
	engine
	journal *Journal
	// changes are reversed for an undo.
	changes []Change
	// units are the changes that are renamed into place. The rest go with their directory.
	units []Change
	// now is the time of the new content, and is zero in a recovery.
	now time.Time
}

// maxSyncedSingly is the number of changes above which one syncfs is quicker than an fsync for each.
const maxSyncedSingly = 100

// Plan reads the changes, and returns a transaction that has not begun.
func (j *Journal) Plan(intent Intent) (*Transaction, error) {
	if err := j.loadChanges(); err != nil {
		return nil, err
	}
	return j.PlanLoaded(intent), nil
}

// PlanLoaded is Plan for the Changes that the journal has in memory. To run it, they must have been saved.
func (j *Journal) PlanLoaded(intent Intent) *Transaction {
	t := &Transaction{Intent: intent, engine: newEngine(j.Roots, j.OpenContent), journal: j}
	t.modTime = t.timeFor
	t.step = j.step
	t.syncsEach = !hasSyncfs || len(j.Changes) <= maxSyncedSingly
	t.links = linksOf(j.Changes, intent.Undo)
	replaced := map[Location]bool{}
	for _, c := range j.Changes {
		if intent.Undo {
			c = c.reversed()
		}
		t.changes = append(t.changes, c)
		replaced[c.At()] = !c.keepsDir()
		parent := c.At().Parent()
		switch {
		case c.keepsDir(), c.Adds() && c.Removes():
		case replaced[parent]:
			t.children[parent] = append(t.children[parent], c)
		default:
			t.units = append(t.units, c)
		}
	}
	return t
}

// Conflicts returns what is no longer as the changes expect it.
func (t *Transaction) Conflicts() (all []Location, err error) {
	for _, c := range t.changes {
		if c.Stale || c.keepsDir() && !t.hasMode(c.At(), c.Before.Mode) {
			all = append(all, c.At())
		}
	}
	compare := func(s slot) error {
		differing, err := t.differences(s.dir, s.name, s.Change, before)
		all = append(all, differing...)
		return err
	}
	err = t.eachUnit(compare, func(dir Location) error {
		all = append(all, dir)
		return nil
	})
	slices.SortFunc(all, Location.compare)
	return slices.Compact(all), err
}

// Check refuses a transaction that has conflicts. It must come before [Transaction.Run].
func (t *Transaction) Check() error {
	conflicts, err := t.Conflicts()
	if len(conflicts) > 0 {
		return t.refuseConflicts(conflicts...)
	}
	if err != nil {
		return err
	}
	return t.planModes()
}

func (t *Transaction) refuseConflicts(at ...Location) error {
	hint, since := "put that back as it was, or move it away, and try again", "was applied"
	switch {
	case t.journal.KeepsReplaced && t.Undo:
		hint, since = hint+"; if a later run changed it, undo both with --since", "ended"
	case t.journal.KeepsReplaced:
		since = "was undone"
	case !t.Undo:
		hint, since = "run the command again to get a new preview", "began"
	}
	return cordon.GateArguments.Refuse(hint,
		"nothing was changed, as %s changed since run %s %s", t.roots.Some(at...), t.journal.Run, since)
}

// Run makes the changes, or rolls them back. After a crash, [Journal.Recover] does the rest.
func (t *Transaction) Run(ctx context.Context) error {
	if err := t.begin(); err != nil {
		return err
	}
	err := t.advance(ctx)
	event, endErr := t.end(err)
	_, refused := errors.AsType[*cordon.Refusal](err)
	switch {
	case endErr != nil && err != nil:
		return fmt.Errorf("%w; the next command goes on with the rolling back, which failed too: %w", err, endErr)
	case endErr != nil:
		return fmt.Errorf("the changes are made, and the next command finishes the rest: %w", endErr)
	case err != nil && !refused:
		return fmt.Errorf("nothing was changed: %w", err)
	case err == nil && len(event.Left) > 0:
		left := textfmt.Some(event.Left, 5)
		return fmt.Errorf("the changes are made, but the old files in %s could not be removed", left)
	}
	return err
}

// Recover ends a transaction that was interrupted.
func (j *Journal) Recover() (Event, error) {
	var intent Intent
	if err := ReadJSON(j.marker(), &intent); err != nil {
		return Event{}, err
	}
	t, err := j.Plan(intent)
	if err != nil {
		return Event{}, err
	}
	if err := t.openDirs(); err != nil {
		return Event{}, err
	}
	return t.end(errors.New("it was interrupted"))
}

// begin writes the intent before the audit record, so that whatever is on record as begun gets an end.
func (t *Transaction) begin() error {
	j := t.journal
	was := j.State
	err := WriteJSON(j.marker(), t.Intent, true)
	if err == nil {
		err = j.enter(staging)
	}
	if err != nil {
		return fmt.Errorf("nothing was changed: %w", err)
	}
	if err := j.Record(Event{Intent: t.Intent, Outcome: Begun}); err != nil {
		_ = j.enter(was) // or else it is rolled back
		return err
	}
	return nil
}

// advance goes as far as the commit, which is entering the swapped state.
func (t *Transaction) advance(ctx context.Context) error {
	if err := t.openDirs(); err != nil {
		return err
	}
	err := t.stage(ctx)
	t.links.close()
	if err != nil {
		return err
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	if err := t.journal.enter(swapping); err != nil {
		return err
	}
	if err := t.swapAll(); err != nil {
		return err
	}
	return t.journal.enter(swapped)
}

// end finishes a transaction that is committed, and rolls back any other for this cause. It can be repeated.
func (t *Transaction) end(cause error) (event Event, err error) {
	j := t.journal
	committed := j.State == swapped
	event = Event{Intent: t.Intent, Outcome: Done}
	if !committed {
		event.Outcome, event.Reason = RolledBack, cause.Error()
	}
	if j.State == swapping {
		event.Left, err = t.rollBack()
		if err != nil {
			return event, err
		}
		// Once the temporary files go, a second rollback could not tell what had been swapped.
		if err := j.enter(staging); err != nil {
			return event, err
		}
	}
	left, err := t.cleanUp(committed)
	event.Left = append(event.Left, left...)
	if err != nil {
		return event, err
	}
	next := Applied
	if committed == t.Undo { // undone, or never applied
		next = Open
	}
	if next == Open && !j.KeepsReplaced {
		// Some of it is the workspace's own files by another name.
		if err := j.step("drop the undo"); err != nil {
			return event, err
		}
		if err := statedir.Remove(j.undoDir()); err != nil {
			return event, err
		}
	}
	if err := j.Record(event); err != nil {
		return event, err
	}
	j.Since = time.Now()
	touchErr := os.Chtimes(j.marker(), j.Since, j.Since)
	return event, errors.Join(touchErr, j.enter(next))
}
