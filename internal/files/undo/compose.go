package undo

import (
	"cmp"
	"slices"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A Part is one run's changes, or an applied preview's.
type Part struct {
	Journal      *filetree.Journal
	Began, Ended time.Time
	// These are as in [Outcome].
	Unlisted  []string
	Rewritten map[string]int64
}

// A Span is the changes of one or more runs, as if a single run had made them.
type Span struct {
	Workspace string
	// Broken has the paths that somebody else changed between two of the runs.
	Broken []string

	// changes are by their absolute paths.
	changes  map[string]filetree.Change
	unlisted []string
	began    time.Time
	parts    []Part
}

// A step is one run's change to a path.
type step struct {
	filetree.Change
	ended int64
}

// Compose returns the span of some parts.
func Compose(workspace string, parts []Part) *Span {
	s := &Span{Workspace: workspace, changes: map[string]filetree.Change{}, parts: parts}
	steps := map[string][]step{}
	for _, part := range parts {
		if s.began.IsZero() || part.Began.Before(s.began) {
			s.began = part.Began
		}
		s.unlisted = append(s.unlisted, part.Unlisted...)
		ended := part.Ended.UnixNano()
		for _, c := range part.Journal.Changes {
			path := part.Journal.Roots.Full(c.At())
			c.Root, c.Before.Path, c.After.Path = 0, path, path
			c.Touched[0] = cmp.Or(c.Touched[0], ended)
			steps[path] = append(steps[path], step{c, ended})
		}
	}
	for path, list := range steps {
		slices.SortStableFunc(list, func(a, b step) int { return cmp.Compare(a.Touched[0], b.Touched[0]) })
		c, whole := join(list)
		s.changes[path] = c
		if !whole && !s.isExpendable(path) {
			s.Broken = append(s.Broken, path)
		}
	}
	s.checkTree()
	for path, c := range s.changes {
		if c.Before.Same(c.After) && c.Before.Sum == c.After.Sum {
			delete(s.changes, path)
		}
	}
	slices.Sort(s.Broken)
	s.Broken = slices.Compact(s.Broken)
	return s
}

// onlyRefreshes is true for an index that was rewritten with the same files staged.
func onlyRefreshes(c filetree.Change) bool { return c.Before.Kind != "" && c.Before.Same(c.After) }

// join makes one change of a path's steps. whole is false if one does not start where the last has ended.
func join(steps []step) (c filetree.Change, whole bool) {
	all, whole := steps[0], true
	for _, next := range steps[1:] {
		overlaps := next.Touched[0] < all.ended
		switch {
		case overlaps && next.ended < all.ended: // the longer run has seen how this one left it
		case overlaps || all.After.Same(next.Before):
			all.After, all.ended = next.After, next.ended
		case onlyRefreshes(all.Change):
			all = next
		case onlyRefreshes(next.Change): // what the person has staged is found when the span is checked
		default:
			all.After, all.ended, whole = next.After, next.ended, false
		}
		all.Secret = all.Secret || next.Secret
	}
	return all.Change, whole
}

// isExpendable is true for what a tool makes again, and for git's objects, which are the same whoever writes them.
func (s *Span) isExpendable(path string) bool {
	_, isObject := objectsDirOf(path)
	return isObject || paths.WithinAny(path, s.unlisted)
}

// checkTree finds the files whose directories did not exist at the time. Somebody else has made or removed them.
func (s *Span) checkTree() {
	for _, path := range s.paths() {
		c := s.changes[path]
		dir, changed := s.nearestAbove(path)
		if !changed {
			continue
		}
		cameBetween := !c.Adds() && dir.Before.Kind != filetree.Dir
		wentBetween := !c.Removes() && dir.After.Kind != filetree.Dir
		if !cameBetween && !wentBetween {
			continue
		}
		if !s.isExpendable(path) && !inRebuildableName(display(path, s.Workspace)) {
			s.Broken = append(s.Broken, path)
		}
		if cameBetween {
			c.Before = filetree.Entry{Path: path}
		}
		if wentBetween {
			c.After = filetree.Entry{Path: path}
		}
		s.changes[path] = c
	}
}

func (s *Span) nearestAbove(path string) (c filetree.Change, found bool) {
	for dir := paths.Parent(path); dir != path && !found; path, dir = dir, paths.Parent(dir) {
		c, found = s.changes[dir]
	}
	return c, found
}

// paths puts a directory before what is in it.
func (s *Span) paths() []string {
	all := make([]string, 0, len(s.changes))
	for path := range s.changes {
		all = append(all, path)
	}
	slices.Sort(all)
	return all
}

// Journal returns the changes in the form that a transaction takes.
func (s *Span) Journal() *filetree.Journal {
	j := &filetree.Journal{Roots: filetree.Roots{s.Workspace}, Began: s.began, KeepsReplaced: true}
	var outside []string
	for _, path := range s.paths() {
		if !paths.Within(path, s.Workspace) && !s.stays(path) {
			outside = append(outside, paths.Parent(path))
		}
	}
	slices.Sort(outside)
	for _, dir := range outside {
		if !paths.WithinAny(dir, j.Roots[1:]) {
			j.Roots = append(j.Roots, dir)
		}
	}
	for path, c := range s.changes {
		if s.stays(path) {
			continue
		}
		c.Root = slices.IndexFunc(j.Roots, func(root string) bool { return paths.Within(path, root) })
		c.Before.Path = below(path, j.Roots[c.Root])
		c.After.Path = c.Before.Path
		j.Changes = append(j.Changes, c)
	}
	filetree.SortChanges(j.Changes)
	return j
}

// stays is true if the runs made or removed the workspace or a directory above it.
// A transaction leaves those, so that there is something to work in.
func (s *Span) stays(path string) bool {
	if !paths.Within(s.Workspace, path) {
		return false
	}
	c := s.changes[path]
	return c.Before.Kind != filetree.Dir || c.After.Kind != filetree.Dir
}

func below(path, root string) string {
	if root == "/" {
		return path[1:]
	}
	return display(path, root)
}

// inDir calls do for a directory, whatever the modes on the way down from the workspace.
func inDir(dir, workspace string, do func(filetree.Directory) error) error {
	if !paths.Within(dir, workspace) {
		return filetree.InRoot(dir, do)
	}
	return filetree.Roots{workspace}.In(filetree.Location{Path: display(dir, workspace)}, do)
}
