package winacl

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

// A Disk has files with access lists.
type Disk interface {
	// Edit replaces a list with what change returns, unless that is nil, and passes
	// it on to all below the path. It follows no link.
	Edit(path string, change func(list DACL, folder bool) (DACL, error)) error
}

// A Ledger makes and removes entries, and keeps the record of them in a state directory.
type Ledger struct {
	State string
	Disk  Disk
}

// Apply makes a plan's entries. Once the run's processes are gone, release removes those that do not stand.
func (l Ledger) Apply(p Plan) (release func() error, err error) {
	// This lock tells a run that is going from one whose Cordon was killed.
	live, err := l.open(p.Run.String())
	if err != nil {
		return nil, err
	}
	release = func() error {
		filelock.Remove(live)
		return l.inTurn(func(r *record) error {
			return l.drop(r, func(e Entry) bool { return e.SID == p.Run })
		})
	}
	err = filelock.Wait(live)
	if err == nil {
		err = l.inTurn(func(r *record) error { return l.apply(r, p) })
	}
	if err != nil {
		_ = release() // what stays is on record, and opens nothing
		return nil, err
	}
	return release, nil
}

func (l Ledger) apply(r *record, p Plan) error {
	// What cannot be removed now opens nothing, and is tried again next time.
	_ = l.drop(r, l.stale)
	find := func(e Entry) int { return slices.IndexFunc(r.Entries, func(n noted) bool { return n.Entry == e }) }
	// A note of an entry that was never made could not be removed either, as on exFAT.
	unmade := map[Entry]bool{}
	defer func() { r.Entries = slices.DeleteFunc(r.Entries, func(n noted) bool { return unmade[n.Entry] }) }()
	for _, e := range p.Entries {
		if find(e) < 0 {
			r.Entries = append(r.Entries, noted{Entry: e})
			unmade[e] = true
		}
	}
	if err := l.save(r); err != nil {
		return err
	}
	for _, e := range p.Entries {
		n := &r.Entries[find(e)]
		err := l.Disk.Edit(e.Path, func(list DACL, folder bool) (DACL, error) {
			next, err := list.edited(e, folder, true)
			if err != nil {
				return nil, err
			}
			delete(unmade, e)
			if next == nil && !n.Whole {
				return list, nil // it may have been cut short on its way down
			}
			return next, nil
		})
		n.Whole = err == nil && e.Standing
		if err != nil {
			return fmt.Errorf("set the access list of %s: %w", e.Path, err)
		}
	}
	return nil
}

// stale reports whether an entry has outlived its path if it stands, or else its run.
func (l Ledger) stale(e Entry) bool {
	if e.Standing {
		return l.gone(e)
	}
	return !l.going(e)
}

func (l Ledger) going(e Entry) bool { return filelock.Held(l.file(e.SID.String())) }

func (l Ledger) gone(e Entry) bool {
	return errors.Is(l.Disk.Edit(e.Path, func(DACL, bool) (DACL, error) { return nil, nil }), fs.ErrNotExist)
}

// drop removes entries, and keeps on record those that it cannot.
func (l Ledger) drop(r *record, which func(Entry) bool) (failed error) {
	r.Entries = slices.DeleteFunc(r.Entries, func(n noted) bool {
		if !which(n.Entry) {
			return false
		}
		err := l.Disk.Edit(n.Path, func(list DACL, folder bool) (DACL, error) {
			next, err := list.edited(n.Entry, folder, false)
			if next == nil && err == nil {
				return list, nil // an earlier removal may have been cut short on its way down
			}
			return next, err
		})
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			failed = errors.Join(failed, fmt.Errorf("remove the entry from %s: %w", n.Path, err))
			return false
		}
		return true
	})
	return failed
}

// List returns the entries on record.
func (l Ledger) List() (entries []Entry, err error) {
	entries = []Entry{}
	err = l.inTurn(func(r *record) error {
		for _, n := range r.Entries {
			entries = append(entries, n.Entry)
		}
		return nil
	})
	return entries, err
}

// ErrInUse means that a run is going, whose boundary the entries are.
var ErrInUse = errors.New("a command is running")

// RemoveAll removes every entry on record, and returns how many.
func (l Ledger) RemoveAll() (removed int, err error) {
	err = l.inTurn(func(r *record) error {
		if l.anyGoing() {
			return ErrInUse
		}
		// If this is cut short, the next run must pass its entries down again.
		for i := range r.Entries {
			r.Entries[i].Whole = false
		}
		if err := l.save(r); err != nil {
			return err
		}
		before := len(r.Entries)
		err := l.drop(r, func(Entry) bool { return true })
		removed = before - len(r.Entries)
		return err
	})
	return removed, err
}

// anyGoing reports whether any run is going.
func (l Ledger) anyGoing() bool {
	files, err := os.ReadDir(l.file(""))
	return err != nil || slices.ContainsFunc(files, func(file fs.DirEntry) bool {
		return strings.HasPrefix(file.Name(), "S-") && filelock.Held(l.file(file.Name()))
	})
}
