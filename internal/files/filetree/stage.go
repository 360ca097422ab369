package filetree

import (
	"context"
	"errors"
	"os"
	"time"
)

// stage saves what will go, and builds what will come.
func (t *Transaction) stage(ctx context.Context) error {
	if err := os.MkdirAll(t.journal.undoDir(), 0o700); err != nil {
		return err
	}
	if t.Undo {
		if err := t.loadAttributes(); err != nil {
			return err
		}
	}
	save := func(s slot) error {
		if err := ctx.Err(); err != nil {
			return err
		}
		return t.save(s.dir, s.Change)
	}
	if err := t.eachUnit(save, t.refuseLostDir); err != nil {
		return err
	}
	if err := t.saveAttributes(); err != nil {
		return err
	}
	t.passOnAttributes(t.changes)
	t.now = time.Now()
	build := func(s slot) error {
		if err := ctx.Err(); err != nil || s.Removes() {
			return err
		}
		return t.build(s.dir, s.fresh, s.Change, after)
	}
	if err := t.eachUnit(build, t.refuseLostDir); err != nil {
		return err
	}
	return t.flush()
}

// save keeps in the journal the file or tree that a change replaces.
func (t *Transaction) save(dir Directory, c Change) error {
	switch c.Before.Kind {
	case File:
		return t.saveFile(dir, c)
	case Dir:
		return dir.In(c.At().Name(), func(dir Directory) error {
			t.noteAttributes(dir, c)
			for _, child := range t.children[c.At()] {
				if err := t.save(dir, child); err != nil {
					return err
				}
			}
			return nil
		})
	default:
		return nil
	}
}

func (t *Transaction) saveFile(dir Directory, c Change) error {
	at := c.At()
	t.noteAttributes(dir, c)
	if t.journal.hasBlob(c.Before, t.syncsEach) {
		return nil
	}
	if err := t.step("save " + at.Path); err != nil {
		return err
	}
	info, _ := dir.Lookup(at.Name()) // the copy meets the same error
	if linkBlob(t.journal.undoDir(), t.roots.Full(at), info, c.Before) {
		return nil
	}
	err := saveBlob(t.journal.undoDir(), dir, at.Name(), c.Before, t.syncsEach)
	if errors.Is(err, ErrChanged) || IsGone(err) {
		return t.refuseConflicts(at)
	}
	return err
}

// flush puts on disk what was not synced singly.
func (t *Transaction) flush() error {
	if t.syncsEach {
		return nil
	}
	for _, dir := range append([]string{t.journal.Dir}, t.roots...) {
		if err := syncfs(dir); err != nil {
			return err
		}
	}
	return nil
}

// timeFor gives all new content one time, the present, so that a build tool sees
// it change and takes none of it for older than the rest. What was moved keeps its time.
func (t *Transaction) timeFor(c Change, e Entry) time.Time {
	const clockTick = 10 * time.Millisecond
	own := time.Unix(0, e.Modified)
	if t.now.IsZero() {
		return own
	}
	edited := c.Before.Kind == File && c.After.Kind == File && c.Before.Sum != c.After.Sum
	writtenByRun := !t.Undo && own.After(t.journal.Began.Add(-clockTick)) && own.Before(t.now)
	if edited || writtenByRun {
		return t.now
	}
	return own
}
