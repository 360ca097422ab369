package preview

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"slices"
	"time"

	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/stage"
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
			c.noteFolder(spot{i, "."}, was, is)
			return inTop(source, func(view folder) error { return c.folder(spot{i, "."}, host, view, c.copied != nil) })
		})
		if err != nil {
			return err
		}
	}
	sortChanges(c.changes)
	return nil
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

// stale reports whether the real one changed during the run. An overlay cannot tell that one was removed.
func (c *collector) stale(at spot, was fs.FileInfo) bool {
	if was == nil {
		return c.copied != nil && c.copied.stamps[at] != stamp{}
	}
	if c.copied != nil && c.copied.opened[at] == changedAt(was) {
		return false
	}
	return changedAt(was) > c.began.UnixNano() && changedAt(was) <= time.Now().UnixNano()
}

func (c *collector) noteFolder(at spot, was, is fs.FileInfo) {
	if before, after := shape(was), shape(is); !before.same(after) && !c.untouched(at, is) {
		c.changes = append(c.changes, change{spot: at, Before: before, After: after, Stale: c.stale(at, was)})
	}
}

func (c *collector) note(at spot, host, view folder, was, is fs.FileInfo) (err error) {
	next := change{spot: at, Stale: c.stale(at, was)}
	switch {
	case was == nil && (is == nil || c.untouched(at, is)):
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
	if next.After.Kind == stage.File {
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
	if before := next.Before; before.Staged != "" || before.Kind == stage.File && next.After.Kind != "" && before.Size <= maxPatched {
		if err := saveBlob(c.blobs, host, next.name(), before, false); err != nil {
			return err
		}
	}
	if next.After.Kind != stage.File {
		return nil
	}
	blob := path.Join(c.blobs, next.After.Sum)
	if err := os.Rename(path.Join(c.sources[next.Top], next.Path), blob); err != nil || next.After.Mode&0o400 != 0 {
		return err
	}
	// A copy, as another name of the same file may not have been looked at yet.
	return inTop(c.blobs, func(blobs folder) error { return saveBlob(c.blobs, blobs, next.After.Sum, next.After, false) })
}
