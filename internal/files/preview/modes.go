package preview

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
)

const ownerAccess fs.FileMode = 0o700

// A modeStep is a folder that stays and gets another mode, or has to be opened up meanwhile.
type modeStep struct {
	spot
	From fs.FileMode `json:"from"`
	To   fs.FileMode `json:"to"`
}

func (w *swap) modeOf(at spot) (mode fs.FileMode, err error) {
	info, err := os.Lstat(w.Tops[at.Top])
	if at.Path != "." {
		err = w.in(at.parent(), func(dir folder) (err error) {
			info, err = dir.Lstat(at.name())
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

func (w *swap) noteModes() error {
	wanted, folders := map[spot]fs.FileMode{}, map[spot]bool{}
	reach := func(at spot) {
		for ; !folders[at]; at = at.parent() {
			folders[at] = true
		}
	}
	for _, c := range w.units {
		reach(c.parent())
	}
	for _, c := range w.changes {
		if c.keepsFolder() {
			reach(c.spot)
			wanted[c.spot] = c.After.Mode
		}
	}
	for _, at := range slices.SortedFunc(maps.Keys(folders), spot.compare) {
		from, err := w.modeOf(at)
		if err != nil {
			return err
		}
		if to, changes := wanted[at]; changes {
			w.Modes = append(w.Modes, modeStep{at, from, to})
		} else if from&ownerAccess != ownerAccess && paths.Owned(w.full(at)) {
			w.Modes = append(w.Modes, modeStep{at, from, from})
		}
	}
	return nil
}

func (w *swap) openFolders() error { return w.setModes(w.state == stateSwapped, ownerAccess) }

// setModes opens from the top down, and closes from the bottom up.
func (w *swap) setModes(made bool, extra fs.FileMode) error {
	steps := slices.Clone(w.Modes)
	if extra == 0 {
		slices.Reverse(steps)
	}
	for _, step := range steps {
		mode := map[bool]fs.FileMode{false: step.From, true: step.To}[made] | extra
		now, err := w.modeOf(step.spot)
		if gone(err) || err == nil && now == mode {
			continue
		}
		if err == nil {
			err = w.store.step("chmod " + step.Path)
		}
		if err == nil {
			err = w.chmod(step.spot, now, mode)
		}
		if err != nil {
			return fmt.Errorf("set the mode of %s: %w", w.shown(step.spot), err)
		}
	}
	return nil
}

// chmod goes by an open folder if the owner can open it, as a command could put a link under its name.
func (w *swap) chmod(at spot, now, mode fs.FileMode) error {
	switch {
	case at.Path == ".":
		return os.Chmod(w.Tops[at.Top], mode)
	case now&0o500 != 0o500:
		return w.in(at.parent(), func(dir folder) error { return dir.Chmod(at.name(), mode) })
	}
	return w.in(at, func(dir folder) error { return dir.Chmod(".", mode) })
}
