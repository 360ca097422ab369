package preview

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"

	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A collector compares a view with the real files, once the command is gone.
// With an overlay it looks only at what the command touched.
type collector struct {
	*View
	rules   *access.Rules
	blobs   string
	changes []change
	size    int64
	made    bool
	// histories has the real directories that were visited.
	histories map[spot]history
	// vanished has what the command removed or renamed, and is gone from the real files too.
	vanished []spot
}

// makeBlobs waits for the first change, as making and removing folders is much of what an empty preview costs.
func (c *collector) makeBlobs() error {
	if c.made {
		return nil
	}
	c.made = true
	return os.MkdirAll(c.blobs, 0o700)
}

func (c *collector) all() error {
	for i, source := range c.sources {
		err := inTop(c.tops[i], func(host folder) error {
			was, realErr := host.Stat(".")
			is, viewErr := os.Lstat(source)
			if err := cmp.Or(realErr, viewErr, os.Chmod(source, 0o700)); err != nil {
				return err
			}
			c.histories[spot{i, "."}] = c.baseline.historyOf(spot{i, "."}, was, history{})
			c.noteFolder(spot{i, "."}, was, is)
			return inTop(source, func(view folder) error { return c.folder(spot{i, "."}, host, view, c.copied != nil) })
		})
		if err != nil {
			return err
		}
	}
	c.noteVanished()
	sortChanges(c.changes)
	return nil
}

// noteVanished makes conflicts of the files that were deleted meanwhile, if the command may have moved
// them. They would otherwise come back under their new names.
func (c *collector) noteVanished() {
	mayBeMoved := func(next change) bool {
		if next.After.Kind != filetree.File && next.After.Kind != filetree.Link {
			return false
		}
		return next.Before.Kind == "" || next.After.Modified < c.baseline.began.UnixNano()
	}
	if !slices.ContainsFunc(c.changes, mayBeMoved) {
		return
	}
	for _, at := range c.vanished {
		c.changes = append(c.changes, change{spot: at, Before: entry{Kind: filetree.File}, Stale: true})
	}
}

// folder compares one of the view's folders, which if it is whole has all that is left of the real one.
func (c *collector) folder(at spot, host, view folder, whole bool) error {
	names, err := view.names()
	if !whole && err == nil {
		whole, err = isOpaque(view)
	}
	if whole && err == nil {
		var before []string
		before, err = host.names()
		first, _ := c.baseline.listing(at)
		before = append(before, first.names...)
		// What came into the workspace after it was copied was not removed.
		names = append(names, slices.DeleteFunc(before, func(name string) bool {
			return c.copied != nil && view.Root != nil && c.copied.stamps[at.child(name)] == stamp{}
		})...)
		slices.Sort(names)
	}
	for _, name := range slices.Compact(names) {
		if err == nil {
			err = c.name(at.child(name), host, view, whole)
		}
	}
	return err
}

func (c *collector) name(at spot, host, view folder, whole bool) error {
	name := at.name()
	was, realErr := host.look(name)
	is, viewErr := view.look(name)
	switch err := cmp.Or(realErr, viewErr); {
	case err != nil:
		return err
	case is != nil && (isWhiteout(is) || shape(is).Kind == special):
		is = nil
	case is != nil && !is.IsDir() && c.untouched(at, is):
		return nil
	}
	if len(c.changes) >= maxNames || len(at.Path) > maxPath {
		return errTooLarge
	}
	if was != nil && was.IsDir() {
		c.histories[at] = c.baseline.historyOf(at, was, c.histories[at.parent()])
	}
	if err := c.note(at, host, view, was, is); err != nil {
		return err
	}
	below := func(f folder, info fs.FileInfo, do func(folder) error) error {
		if info == nil || !info.IsDir() {
			return do(folder{})
		}
		return f.in(name, do)
	}
	if is != nil && is.IsDir() {
		if err := view.Chmod(name, 0o700); err != nil {
			return err
		}
	} else if was == nil || !was.IsDir() || c.hidden(at) {
		return nil
	}
	return below(host, was, func(host folder) error {
		return below(view, is, func(view folder) error { return c.folder(at, host, view, whole || view.Root == nil) })
	})
}

func (c *collector) untouched(at spot, is fs.FileInfo) bool {
	return c.copied != nil && c.copied.stamps[at] == stampOf(is)
}

func (c *collector) hidden(at spot) bool {
	return !c.rules.At(path.Join(c.tops[at.Top], at.Path)).ShowsHost()
}

// stale reports whether the real file at a spot changed, came or went during the run. was is nil if there is none now.
func (c *collector) stale(at spot, was fs.FileInfo) bool {
	parent := c.histories[at.parent()]
	switch {
	case parent.replaced:
		return true
	case c.copied != nil && was == nil:
		return c.copied.originals[at] != stamp{}
	case c.copied != nil:
		return c.copied.originals[at] != stampOf(was) || c.histories[at].replaced
	case was == nil:
		return c.baseline.mayHaveHad(at, parent)
	}
	return parent.arrived || c.baseline.changed(was)
}

// wasInView reports whether the command had a file that is now in neither the view nor the real directory.
func (c *collector) wasInView(at spot) bool {
	if c.copied != nil {
		return c.copied.stamps[at] != stamp{}
	}
	return !c.hidden(at) && c.baseline.mayHaveHad(at, c.histories[at.parent()])
}

func (c *collector) noteFolder(at spot, was, is fs.FileInfo) {
	if before, after := shape(was), shape(is); !before.same(after) && !c.untouched(at, is) {
		c.changes = append(c.changes, change{spot: at, Before: before, After: after, Stale: c.stale(at, was)})
	}
}

func (c *collector) note(at spot, host, view folder, was, is fs.FileInfo) (err error) {
	next := change{spot: at, Stale: c.stale(at, was)}
	switch {
	case was == nil && is == nil:
		if c.wasInView(at) {
			c.vanished = append(c.vanished, at)
		}
		return nil
	case is != nil && c.untouched(at, is):
		return nil
	case was != nil && is != nil && was.IsDir() && is.IsDir():
		c.noteFolder(at, was, is)
		return nil
	case was != nil && c.hidden(at):
		next.Before = shape(was) // it is not read, and the judge drops the change
		c.changes = append(c.changes, next)
		return nil
	}
	size := int64(0)
	for _, info := range []fs.FileInfo{was, is} {
		if info != nil && !info.IsDir() {
			size += info.Size()
		}
	}
	if c.size+size > c.store.MaxSize {
		return errTooLarge
	}
	var beforeErr, afterErr error
	next.Before, beforeErr = host.describe(at.name(), was, at.name() == "index")
	next.After, afterErr = view.describe(at.name(), is, at.name() == "index")
	if err := cmp.Or(beforeErr, afterErr); err != nil || next.Before.same(next.After) {
		return err
	}
	// Only root can give a file away, so anyone else's copy says nothing of its owner.
	if os.Geteuid() != 0 {
		next.After.Owner = next.Before.Owner
	}
	if next.After.Kind == filetree.File {
		if next.After.Mode &^= fs.ModeSetuid | fs.ModeSetgid; next.Before.same(next.After) {
			return nil
		}
	}
	c.size, c.changes = c.size+size, append(c.changes, next)
	return c.keep(next, host)
}

// keep takes a file's new content out of the view. It also copies the old, where
// a diff or an undo will want it whatever becomes of the real file.
func (c *collector) keep(next change, host folder) error {
	if err := c.makeBlobs(); err != nil {
		return err
	}
	if before := next.Before; before.Staged != "" || before.Kind == filetree.File && next.After.Kind != "" && before.Size <= maxPatched {
		if err := saveBlob(c.blobs, host, next.name(), before, false); err != nil {
			return err
		}
	}
	if next.After.Kind != filetree.File {
		return nil
	}
	blob := path.Join(c.blobs, next.After.Sum)
	if err := os.Rename(path.Join(c.sources[next.Top], next.Path), blob); err != nil || next.After.Mode&0o400 != 0 {
		return err
	}
	// A copy, as another name of the same file may not have been looked at yet.
	return inTop(c.blobs, func(blobs folder) error { return saveBlob(c.blobs, blobs, next.After.Sum, next.After, false) })
}
