package filetree

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// A modeStep is a directory that remains and gets another mode, or has to be opened up meanwhile.
type modeStep struct {
	Location
	From fs.FileMode `json:"from"`
	To   fs.FileMode `json:"to"`
}

// modeOf returns the mode of a directory.
func (t *Transaction) modeOf(at Location) (fs.FileMode, error) {
	info, err := os.Lstat(t.roots[at.Root])
	if at.Path != "." {
		err = t.roots.In(at.Parent(), func(dir Directory) (err error) {
			info, err = dir.Lstat(at.Name())
			return err
		})
	}
	if err != nil {
		return 0, err
	}
	if !info.IsDir() {
		return 0, fs.ErrNotExist
	}
	return info.Mode() & modeBits, nil
}

func (t *Transaction) hasMode(at Location, want fs.FileMode) bool {
	mode, err := t.modeOf(at)
	return err == nil && mode == want
}

func (t *Transaction) planModes() error {
	wanted, onTheWay := map[Location]fs.FileMode{}, map[Location]bool{}
	reach := func(at Location) {
		for ; !onTheWay[at]; at = at.Parent() {
			onTheWay[at] = true
		}
	}
	for _, c := range t.units {
		reach(c.At().Parent())
	}
	for _, c := range t.changes {
		if c.keepsDir() {
			reach(c.At())
			wanted[c.At()] = c.After.Mode
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(onTheWay), Location.compare) {
		from, err := t.modeOf(at)
		if err != nil {
			return err
		}
		if to, changes := wanted[at]; changes {
			t.Modes = append(t.Modes, modeStep{at, from, to})
		} else if from&ownerAccess != ownerAccess && paths.Owned(t.roots.Full(at)) {
			t.Modes = append(t.Modes, modeStep{at, from, from})
		}
	}
	return nil
}

// openDirs lets the owner write in each directory that the transaction works in.
func (t *Transaction) openDirs() error { return t.setModes(t.journal.State == swapped, ownerAccess) }

// setModes gives the directories their old or new modes, plus extra.
// It opens from the top down, and closes from the bottom up.
func (t *Transaction) setModes(changed bool, extra fs.FileMode) error {
	steps := slices.Clone(t.Modes)
	if extra == 0 {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		mode := step.From
		if changed {
			mode = step.To
		}
		if err := t.setMode(step.Location, mode|extra); err != nil {
			return fmt.Errorf("set the mode of %s: %w", t.roots.Display(step.Location), err)
		}
	}
	return nil
}

// setMode goes by an open directory if the owner can open it, as a command could put a symlink under its name.
func (t *Transaction) setMode(at Location, mode fs.FileMode) error {
	now, err := t.modeOf(at)
	if IsGone(err) {
		return nil
	}
	if err != nil || now == mode {
		return err
	}
	if err := t.step("chmod " + at.Path); err != nil {
		return err
	}
	switch {
	case at.Path == ".":
		return os.Chmod(t.roots[at.Root], mode)
	case now&ownerLists != ownerLists:
		return t.roots.In(at.Parent(), func(dir Directory) error { return dir.Chmod(at.Name(), mode) })
	}
	return t.roots.In(at, func(dir Directory) error { return dir.Chmod(".", mode) })
}
