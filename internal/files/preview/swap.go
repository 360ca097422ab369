package preview

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// A journal is what a recovery needs besides the changes.
type journal struct {
	Undo bool   `json:"undo"`
	By   string `json:"by"`
	// Tag is in the names of the temp files.
	Tag   string     `json:"tag"`
	Modes []modeStep `json:"modes"`
}

func (j journal) action() string { return map[bool]string{false: "apply", true: "undo"}[j.Undo] }

// A swap is one apply or undo. It builds each new file or tree beside its place,
// so that a full disk shows before anything has changed, and then only renames.
type swap struct {
	*kept
	journal
	// changes are reversed for an undo.
	changes []change
	// units are those that no other holds, and inside has the rest by their folder.
	units  []change
	inside map[spot][]change
	// now is the time of the new content, and is zero in a recovery.
	now time.Time
	// attributes has the extended attributes for each name that is built.
	attributes map[typedSpot]filetree.Xattrs
}

func (k *kept) newSwap(j journal) (*swap, error) {
	if err := k.loadChanges(); err != nil {
		return nil, err
	}
	w := &swap{kept: k, journal: j, inside: map[spot][]change{}, attributes: map[typedSpot]filetree.Xattrs{}}
	replaced := map[spot]bool{}
	for _, c := range k.changes {
		if j.Undo {
			if c.Before, c.After, c.Stale = c.After, c.Before, false; c.After.Kind == special {
				c.After = entry{}
			}
		}
		switch w.changes, replaced[c.spot] = append(w.changes, c), !c.keepsFolder(); {
		case c.keepsFolder() || c.Before.Kind == "" && c.After.Kind == "":
		case replaced[c.parent()]:
			w.inside[c.parent()] = append(w.inside[c.parent()], c)
		default:
			w.units = append(w.units, c)
		}
	}
	return w, nil
}

func (w *swap) event(outcome string) trail.PreviewEvent {
	return trail.PreviewEvent{Action: w.action(), Outcome: outcome, By: w.By}
}

func (w *swap) undoDir() string { return filepath.Join(w.dir, undoDir) }

func (w *swap) in(at spot, do func(folder) error) error {
	return inTop(w.Tops[at.Top], func(top folder) error { return top.in(at.Path, do) })
}

// A place is a unit's folder, and the two names that it has there meanwhile.
type place struct {
	folder
	change
	fresh, old string
}

// each visits the units. It calls lost in place of visit for those whose folder is gone.
func (w *swap) each(visit func(place) error, lost func(change) error) error {
	for first := 0; first < len(w.units); {
		dir, end, opened := w.units[first].parent(), first, false
		for end < len(w.units) && w.units[end].parent() == dir {
			end++
		}
		err := w.in(dir, func(f folder) (err error) {
			opened = true
			for i := first; i < end && err == nil; i++ {
				temp := fmt.Sprintf(".cordon-%s-%d", w.Tag, i)
				err = visit(place{f, w.units[i], temp + ".new", temp + ".old"})
			}
			if w.state == stateSwapping && w.syncsEach() {
				f.sync()
			}
			return err
		})
		if !opened && gone(err) {
			err = lost(w.units[first])
		}
		if first = end; err != nil {
			return err
		}
	}
	return nil
}

func (w *swap) lostFolder(c change) error { return w.conflict([]spot{c.parent()}) }

func passOver(change) error { return nil }

func (w *swap) rename(p place, from, to string) error {
	if err := w.store.step("rename " + from); err != nil {
		return err
	}
	if err := p.Rename(from, to); err != nil {
		return fmt.Errorf("%s: %w", w.shown(p.spot), err)
	}
	return nil
}

func (w *swap) swapAll() error {
	err := w.each(func(p place) error {
		name := p.name()
		if p.Before.Kind != "" {
			if !p.has(name) {
				return w.conflict([]spot{p.spot})
			}
			if err := w.rename(p, name, p.old); err != nil {
				return err
			}
		}
		// Again, now that nobody can save a file under its name.
		differing, err := w.differences(p.folder, p.old, p.change, before)
		if len(differing) == 0 && p.has(name) {
			differing = []spot{p.spot}
		}
		if len(differing) > 0 {
			return w.conflict(differing)
		}
		if err != nil || p.After.Kind == "" {
			return err
		}
		return w.rename(p, p.fresh, name)
	}, w.lostFolder)
	if err != nil {
		return err
	}
	return cmp.Or(w.setModes(true, ownerAccess), w.flush())
}

// rollBack goes by what it finds, as a person may have worked or cleaned up since
// a crash. It returns the names under which it has kept their edits.
func (w *swap) rollBack() (aside []string, err error) {
	_ = w.loadAttributes() // the files matter more
	err = w.each(func(p place) error {
		name := p.name()
		if p.has(name) {
			differing, _ := w.differences(p.folder, name, p.change, after)
			switch placed := p.After.Kind != "" && !p.has(p.fresh); {
			case placed && len(differing) == 0:
				if err := w.rename(p, name, p.fresh); err != nil {
					return err
				}
			case placed && p.Before.Kind == "", p.has(p.old):
				other := p.parent().child(name[:min(len(name), 200)] + ".conflict-" + strings.ToLower(rand.Text()[:8]))
				if err := w.rename(p, name, other.name()); err != nil {
					return err
				}
				aside = append(aside, w.full(other))
			default:
				return nil
			}
		}
		if p.has(p.old) {
			return w.rename(p, p.old, name)
		}
		if p.Before.Kind == "" || p.Before.Kind == special {
			return nil
		}
		if err := cmp.Or(w.remove(p, p.fresh), w.build(p.folder, p.fresh, p.change, before)); err != nil {
			return err
		}
		return w.rename(p, p.fresh, name)
	}, passOver)
	return aside, err
}

func (w *swap) remove(p place, name string) error {
	if !p.has(name) {
		return nil
	}
	if err := w.store.step("remove " + name); err != nil {
		return err
	}
	_, err := statedir.RemoveIn(p.Root, name)
	return err
}

// clear removes the temp files and gives the folders their modes. It returns what
// would not go, and fails for a fault of the disk, which may pass.
func (w *swap) clear(made bool) (left []string, err error) {
	err = w.each(func(p place) error {
		for _, name := range []string{p.fresh, p.old} {
			if err := w.remove(p, name); errors.Is(err, syscall.EIO) || errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EROFS) {
				return err
			} else if err != nil {
				left = append(left, w.full(p.parent().child(name)))
			}
		}
		return nil
	}, passOver)
	if err != nil {
		return left, err
	}
	return left, w.setModes(made, 0)
}

// A side picks one entry of a change.
type side func(change) entry

func before(c change) entry { return c.Before }
func after(c change) entry  { return c.After }

// differences returns where the file or tree under a name is not as one side of a change has it.
func (w *swap) differences(dir folder, name string, c change, pick side) (differing []spot, err error) {
	want := pick(c)
	info, err := dir.look(name)
	if err != nil || info == nil && want.Kind == "" {
		return nil, err
	}
	// The size spares reading what cannot be the same.
	if info == nil || shape(info).Kind != want.Kind || want.Kind == filetree.File && want.Staged == "" && info.Size() != want.Size {
		return []spot{c.spot}, nil
	}
	if now, err := dir.describe(name, info, want.Staged != ""); err != nil || !now.same(want) {
		return []spot{c.spot}, err
	}
	if want.Kind != filetree.Dir {
		return nil, nil
	}
	err = dir.in(name, func(dir folder) error {
		names, err := dir.names()
		known := map[string]bool{}
		for _, inner := range w.inside[c.spot] {
			more, failure := w.differences(dir, inner.name(), inner, pick)
			differing, err, known[inner.name()] = append(differing, more...), cmp.Or(err, failure), true
		}
		for _, name := range slices.DeleteFunc(names, func(name string) bool { return known[name] }) {
			differing = append(differing, c.child(name))
		}
		return err
	})
	return differing, err
}

// conflicts returns what is no longer as the changes expect it.
func (w *swap) conflicts() (all []spot, err error) {
	for _, c := range w.changes {
		if c.Stale {
			all = append(all, c.spot)
		} else if c.keepsFolder() {
			if mode, err := w.modeOf(c.spot); err != nil || mode != c.Before.Mode {
				all = append(all, c.spot)
			}
		}
	}
	err = w.each(func(p place) error {
		differing, err := w.differences(p.folder, p.name(), p.change, before)
		all = append(all, differing...)
		return err
	}, func(c change) error {
		all = append(all, c.parent())
		return nil
	})
	slices.SortFunc(all, spot.compare)
	return slices.Compact(all), err
}
