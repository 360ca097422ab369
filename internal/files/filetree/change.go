package filetree

import "slices"

// A Change is what became of one name. Both entries have its path.
type Change struct {
	// Root is an index into [Roots], where there are several.
	Root          int
	Before, After Entry
	// Stale says that the host's file changed during the run, so the command may have seen another than Before.
	Stale bool
	// Touched is when a saved run first and last changed the name, in Unix nanoseconds.
	Touched [2]int64
	// Secret says that the content was hidden or masked, so no diff may show it.
	Secret bool
}

// At returns where the change is.
func (c Change) At() Location { return Location{c.Root, c.After.Path} }

// Adds reports whether the name was free.
func (c Change) Adds() bool { return c.Before.Kind == "" }

// Removes reports whether the name becomes free.
func (c Change) Removes() bool { return c.After.Kind == "" }

// keepsDir is true if only a directory's mode changes.
func (c Change) keepsDir() bool { return c.Before.Kind == Dir && c.After.Kind == Dir }

// reversed returns the change that takes this one back.
func (c Change) reversed() Change {
	back := Change{Root: c.Root, Before: c.After, After: c.Before}
	if back.After.Kind == Special {
		back.After = Entry{Path: back.After.Path}
	}
	return back
}

// A side picks one entry of a change.
type side func(Change) Entry

func before(c Change) Entry { return c.Before }
func after(c Change) Entry  { return c.After }

// SortChanges puts a directory before what is in it.
func SortChanges(changes []Change) {
	slices.SortFunc(changes, func(a, b Change) int { return a.At().compare(b.At()) })
}

// Diff returns the changes between two lists, sorted by path. A free name may be listed or left out.
func Diff(before, after []Entry) (changes []Change) {
	add := func(was, is Entry) {
		if !was.Same(is) {
			changes = append(changes, Change{Before: was, After: is})
		}
	}
	unmatched := map[string]Entry{}
	for _, e := range before {
		unmatched[e.Path] = e
	}
	for _, e := range after {
		was := unmatched[e.Path]
		was.Path = e.Path
		add(was, e)
		delete(unmatched, e.Path)
	}
	for name, e := range unmatched {
		add(e, Entry{Path: name})
	}
	SortChanges(changes)
	return changes
}

// Renames returns, for each added file or symlink, a removed one with the same content.
// One of the same name comes first, and an empty file needs that.
func Renames(changes []Change) map[Location]Change {
	type identity struct {
		kind      Kind
		sum, name string
	}
	origins, used := map[Location]Change{}, map[Location]bool{}
	for _, byName := range []bool{true, false} {
		identify := func(c Change, e Entry) identity {
			if byName {
				return identity{e.Kind, e.Sum, c.At().Name()}
			}
			return identity{kind: e.Kind, sum: e.Sum}
		}
		removed := map[identity][]Change{}
		for _, c := range changes {
			if !c.Removes() || c.Before.Sum == "" || used[c.At()] {
				continue
			}
			if byName || c.Before.hasContent() {
				id := identify(c, c.Before)
				removed[id] = append(removed[id], c)
			}
		}
		for _, c := range changes {
			id := identify(c, c.After)
			_, matched := origins[c.At()]
			if matched || !c.Adds() || len(removed[id]) == 0 {
				continue
			}
			origin := removed[id][0]
			origins[c.At()] = origin
			used[origin.At()] = true
			removed[id] = removed[id][1:]
		}
	}
	return origins
}
