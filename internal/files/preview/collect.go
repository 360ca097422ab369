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

// A collector compares a view with the real files, once the command is gone, and moves
// the new contents into a journal. With an overlay it looks only at what the command touched.
type collector struct {
	*View
	rules   *access.Rules
	journal *filetree.Journal
	created bool
	changes []filetree.Change
	size    int64
	// histories has the real directories that were visited.
	histories map[filetree.Location]history
	// vanished has what the command removed or renamed, and is gone from the real files too.
	vanished []filetree.Location
}

// A dirPair is one directory on the host and in the view. Either is the zero value if it is not there.
type dirPair struct{ host, view filetree.Directory }

// createJournal waits for the first change, as making and removing directories is much of what an empty preview costs.
func (c *collector) createJournal() error {
	if c.created {
		return nil
	}
	c.created = true
	return c.journal.Create()
}

func (c *collector) collect() error {
	for i, root := range c.roots[:len(c.sources)] {
		err := filetree.InRoot(root, func(host filetree.Directory) error { return c.compareRoot(i, host) })
		if err != nil {
			return err
		}
	}
	c.noteVanished()
	filetree.SortChanges(c.changes)
	return nil
}

func (c *collector) compareRoot(i int, host filetree.Directory) error {
	at, source := filetree.Location{Root: i, Path: "."}, c.sources[i]
	was, hostErr := host.Stat(".")
	is, viewErr := os.Lstat(source)
	chmodErr := os.Chmod(source, 0o700)
	if err := cmp.Or(hostErr, viewErr, chmodErr); err != nil {
		return err
	}
	c.histories[at] = c.baseline.historyOf(at, was, history{})
	c.noteDirMode(at, was, is)
	return filetree.InRoot(source, func(view filetree.Directory) error {
		return c.compareDir(at, dirPair{host, view}, c.copied != nil)
	})
}

// noteVanished makes conflicts of the files that were deleted meanwhile, if the command may have moved
// them. They would otherwise come back under their new names.
func (c *collector) noteVanished() {
	mayBeMoved := func(next filetree.Change) bool {
		if next.After.Kind != filetree.File && next.After.Kind != filetree.Link {
			return false
		}
		return next.Adds() || next.After.Modified < c.baseline.began.UnixNano()
	}
	if !slices.ContainsFunc(c.changes, mayBeMoved) {
		return
	}
	for _, at := range c.vanished {
		c.changes = append(c.changes, filetree.Change{
			Root:   at.Root,
			Before: filetree.Entry{Path: at.Path, Kind: filetree.File},
			After:  filetree.Entry{Path: at.Path},
			Stale:  true,
		})
	}
}

// compareDir compares one of the view's directories, which if it is whole has all that is left of the real one.
func (c *collector) compareDir(at filetree.Location, dirs dirPair, whole bool) error {
	names, err := dirs.view.Names()
	if err == nil && !whole {
		whole, err = isOpaque(dirs.view)
	}
	if err != nil {
		return err
	}
	if whole {
		maybeRemoved, err := c.maybeRemoved(at, dirs)
		if err != nil {
			return err
		}
		names = append(names, maybeRemoved...)
		slices.Sort(names)
	}
	for _, name := range slices.Compact(names) {
		if err := c.compareName(at.Child(name), dirs, whole); err != nil {
			return err
		}
	}
	return nil
}

// maybeRemoved returns the names that the real directory has, or had when the run began.
func (c *collector) maybeRemoved(at filetree.Location, dirs dirPair) ([]string, error) {
	names, err := dirs.host.Names()
	first, _ := c.baseline.listing(at)
	names = append(names, first.names...)
	if c.copied == nil || dirs.view.Root == nil {
		return names, err
	}
	// What came into the workspace after it was copied was not removed.
	return slices.DeleteFunc(names, func(name string) bool { return c.copied.stamps[at.Child(name)] == stamp{} }), err
}

func (c *collector) compareName(at filetree.Location, dirs dirPair, whole bool) error {
	name := at.Name()
	was, hostErr := dirs.host.Lookup(name)
	is, viewErr := dirs.view.Lookup(name)
	if err := cmp.Or(hostErr, viewErr); err != nil {
		return err
	}
	// An overlay marks a removal with a device, and a preview makes no special file.
	if is != nil && filetree.EntryOf(name, is).Kind == filetree.Special {
		is = nil
	}
	if is != nil && !is.IsDir() && c.untouched(at, is) {
		return nil
	}
	if len(c.changes) >= maxNames || len(at.Path) > maxPath {
		return errTooLarge
	}
	if isDir(was) {
		c.histories[at] = c.baseline.historyOf(at, was, c.histories[at.Parent()])
	}
	if err := c.note(at, dirs, was, is); err != nil {
		return err
	}
	if isDir(is) {
		if err := dirs.view.Chmod(name, 0o700); err != nil {
			return err
		}
	} else if !isDir(was) || c.hidden(at) {
		return nil
	}
	return inIfDir(dirs.host, was, func(host filetree.Directory) error {
		return inIfDir(dirs.view, is, func(view filetree.Directory) error {
			return c.compareDir(at, dirPair{host, view}, whole || view.Root == nil)
		})
	})
}

func isDir(info fs.FileInfo) bool { return info != nil && info.IsDir() }

// inIfDir calls do for a directory in parent, or for an empty one if info is of anything else.
func inIfDir(parent filetree.Directory, info fs.FileInfo, do func(filetree.Directory) error) error {
	if !isDir(info) {
		return do(filetree.Directory{})
	}
	return parent.In(info.Name(), do)
}

func (c *collector) untouched(at filetree.Location, is fs.FileInfo) bool {
	return c.copied != nil && c.copied.stamps[at] == stampOf(is)
}

func (c *collector) hidden(at filetree.Location) bool {
	return !c.rules.At(c.roots.Full(at)).ShowsHost()
}

// stale reports whether a real file changed, came or went during the run. was is nil if there is none now.
func (c *collector) stale(at filetree.Location, was fs.FileInfo) bool {
	parent := c.histories[at.Parent()]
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
func (c *collector) wasInView(at filetree.Location) bool {
	if c.copied != nil {
		return c.copied.stamps[at] != stamp{}
	}
	return !c.hidden(at) && c.baseline.mayHaveHad(at, c.histories[at.Parent()])
}

func (c *collector) add(at filetree.Location, was fs.FileInfo, before, after filetree.Entry) {
	c.changes = append(c.changes, filetree.Change{Root: at.Root, Before: before, After: after, Stale: c.stale(at, was)})
}

func (c *collector) noteDirMode(at filetree.Location, was, is fs.FileInfo) {
	before, after := filetree.EntryOf(at.Path, was), filetree.EntryOf(at.Path, is)
	if !before.Same(after) && !c.untouched(at, is) {
		c.add(at, was, before, after)
	}
}

// note adds the change of one name, if there is one. was is the real file and is the view's, or nil.
func (c *collector) note(at filetree.Location, dirs dirPair, was, is fs.FileInfo) error {
	switch {
	case was == nil && is == nil:
		if c.wasInView(at) {
			c.vanished = append(c.vanished, at)
		}
	case is != nil && c.untouched(at, is):
	case isDir(was) && isDir(is):
		c.noteDirMode(at, was, is)
	case was != nil && c.hidden(at):
		// It is not read, and the judge drops the change.
		c.add(at, was, filetree.EntryOf(at.Path, was), filetree.Entry{Path: at.Path})
	default:
		return c.noteContent(at, dirs, was, is)
	}
	return nil
}

func (c *collector) noteContent(at filetree.Location, dirs dirPair, was, is fs.FileInfo) error {
	size := contentSize(was) + contentSize(is)
	if c.size+size > c.store.MaxSize {
		return errTooLarge
	}
	mayBeIndex := at.Name() == "index"
	before, hostErr := dirs.host.Describe(at.Path, was, mayBeIndex)
	after, viewErr := dirs.view.Describe(at.Path, is, mayBeIndex)
	if err := cmp.Or(hostErr, viewErr); err != nil || before.Same(after) {
		return err
	}
	// Only root can give a file away, so anyone else's copy says nothing of its owner.
	if os.Geteuid() != 0 {
		after.Owner = before.Owner
	}
	if after.Kind == filetree.File {
		after.Mode &^= fs.ModeSetuid | fs.ModeSetgid
	}
	if before.Same(after) {
		return nil
	}
	c.size += size
	c.add(at, was, before, after)
	return c.keepContents(at, dirs.host, before, after)
}

func contentSize(info fs.FileInfo) int64 {
	if info == nil || info.IsDir() {
		return 0
	}
	return info.Size()
}

// keepContents takes a file's new content out of the view. It also copies the old, where
// a diff or an undo will want it whatever becomes of the real file.
func (c *collector) keepContents(at filetree.Location, host filetree.Directory, before, after filetree.Entry) error {
	if err := c.createJournal(); err != nil {
		return err
	}
	getsPatch := before.Kind == filetree.File && after.Kind != "" && before.Size <= maxPatched
	if getsPatch || before.Staged != "" {
		if err := c.journal.CopyContent(host, before); err != nil {
			return err
		}
	}
	if after.Kind != filetree.File {
		return nil
	}
	return c.journal.TakeContent(path.Join(c.sources[at.Root], at.Path), after)
}
