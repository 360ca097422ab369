package filetree

import (
	"errors"
	"fmt"
	"syscall"

	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A slot is a unit in its open directory.
type slot struct {
	Change
	dir Directory
	// name is its own. fresh is where the new file is built, and old where the one that it replaces goes.
	name, fresh, old string
}

// eachUnit visits the units, and opens a directory once for each series of them.
// For a directory that is gone it calls lost instead.
func (t *Transaction) eachUnit(visit func(slot) error, lost func(dir Location) error) error {
	for first, end := 0, 0; first < len(t.units); first = end {
		parent := t.units[first].At().Parent()
		for end < len(t.units) && t.units[end].At().Parent() == parent {
			end++
		}
		opened := false
		err := t.roots.In(parent, func(dir Directory) error {
			opened = true
			if t.journal.State == swapping && t.syncsEach {
				defer dir.sync()
			}
			for i := first; i < end; i++ {
				if err := visit(t.slot(dir, i)); err != nil {
					return err
				}
			}
			return nil
		})
		if !opened && IsGone(err) {
			err = lost(parent)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (t *Transaction) slot(dir Directory, unit int) slot {
	c := t.units[unit]
	temp := fmt.Sprintf("%s%s-%d", tempPrefix, t.Tag, unit)
	return slot{Change: c, dir: dir, name: c.At().Name(), fresh: temp + ".new", old: temp + ".old"}
}

func (t *Transaction) refuseLostDir(dir Location) error { return t.refuseConflicts(dir) }

func skipLostDir(Location) error { return nil }

func (t *Transaction) rename(s slot, from, to string) error {
	if err := t.step("rename " + from); err != nil {
		return err
	}
	if err := s.dir.Rename(from, to); err != nil {
		return fmt.Errorf("%s: %w", t.roots.Display(s.At()), err)
	}
	return nil
}

func (t *Transaction) swapAll() error {
	if err := t.eachUnit(t.swap, t.refuseLostDir); err != nil {
		return err
	}
	if err := t.setModes(true, ownerAccess); err != nil {
		return err
	}
	return t.flush()
}

func (t *Transaction) swap(s slot) error {
	if !s.Adds() {
		if !s.dir.has(s.name) {
			return t.refuseConflicts(s.At())
		}
		if err := t.rename(s, s.name, s.old); err != nil {
			return err
		}
	}
	// Compared again, now that nobody can save a file under its name.
	differing, err := t.differences(s.dir, s.old, s.Change, before)
	switch {
	case len(differing) > 0:
		return t.refuseConflicts(differing...)
	case s.dir.has(s.name):
		return t.refuseConflicts(s.At())
	case err != nil || s.Removes():
		return err
	}
	return t.rename(s, s.fresh, s.name)
}

// rollBack goes by what it finds, as a person may have worked or cleaned up since
// a crash. It returns the names under which it has kept their edits.
func (t *Transaction) rollBack() (kept []string, err error) {
	_ = t.loadAttributes() // the files matter more
	err = t.eachUnit(func(s slot) error {
		if !s.dir.has(s.name) {
			return t.restore(s)
		}
		differing, _ := t.differences(s.dir, s.name, s.Change, after)
		swappedIn := !s.Removes() && !s.dir.has(s.fresh)
		switch {
		case swappedIn && len(differing) == 0:
			if err := t.rename(s, s.name, s.fresh); err != nil {
				return err
			}
		case swappedIn && s.Adds(), s.dir.has(s.old):
			aside := s.At().Parent().Child(conflictName(s.name))
			if err := t.rename(s, s.name, aside.Name()); err != nil {
				return err
			}
			kept = append(kept, t.roots.Full(aside))
		default:
			return nil // the swap had not reached it
		}
		return t.restore(s)
	}, skipLostDir)
	return kept, err
}

// restore puts the old file back under its free name, from the journal if it has been cleaned away.
func (t *Transaction) restore(s slot) error {
	if s.dir.has(s.old) {
		return t.rename(s, s.old, s.name)
	}
	if s.Adds() || s.Before.Kind == Special {
		return nil
	}
	if err := t.remove(s, s.fresh); err != nil {
		return err
	}
	if err := t.build(s.dir, s.fresh, s.Change, before); err != nil {
		return err
	}
	return t.rename(s, s.fresh, s.name)
}

func (t *Transaction) remove(s slot, name string) error {
	if !s.dir.has(name) {
		return nil
	}
	if err := t.step("remove " + name); err != nil {
		return err
	}
	_, err := statedir.RemoveIn(s.dir.Root, name)
	return err
}

// cleanUp removes the temporary files and gives the directories their modes.
// It returns what would not go, and fails for a fault of the disk, which may pass.
func (t *Transaction) cleanUp(committed bool) (left []string, err error) {
	err = t.eachUnit(func(s slot) error {
		for _, name := range []string{s.fresh, s.old} {
			err := t.remove(s, name)
			if isDiskFault(err) {
				return err
			}
			if err != nil {
				left = append(left, t.roots.Full(s.At().Parent().Child(name)))
			}
		}
		return nil
	}, skipLostDir)
	if err != nil {
		return left, err
	}
	return left, t.setModes(committed, 0)
}

func isDiskFault(err error) bool {
	return errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EROFS)
}
