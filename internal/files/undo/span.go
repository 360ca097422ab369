package undo

import (
	"io/fs"
	"maps"
	"path"
	"path/filepath"
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

// The methods here fit a span to the files as they are now, where a difference is nobody's work.

// rebuiltDir, in the directory of a span's last run, is the journal of what its undo took out of rebuildable
// directories. They were not saved, but only an undo that loses nothing can be taken back.
const rebuiltDir = "rebuildable"

// Rebuilt returns that journal, which may not exist.
func Rebuilt(last *filetree.Journal) *filetree.Journal {
	return newJournal(filepath.Join(last.Dir, rebuiltDir))
}

// lacksWorkspace reports whether the runs have removed or renamed the workspace, and nobody has made it again.
func (s *Span) lacksWorkspace() bool {
	c := s.changes[s.Workspace]
	return c.Before.Kind == filetree.Dir && c.Removes() && paths.Absent(s.Workspace)
}

// RemakeWorkspace makes such a workspace again, as an undo works in it, with any directories that are missing above it.
// The function that it returns takes that back, as far as they are still empty.
func (s *Span) RemakeWorkspace() (takeBack func(), err error) {
	var missing, made []string
	if s.lacksWorkspace() {
		for dir := s.Workspace; paths.Absent(dir); dir = paths.Parent(dir) {
			missing = append(missing, dir)
		}
	}
	takeBack = func() {
		for _, dir := range slices.Backward(made) {
			_ = filetree.InRoot(paths.Parent(dir), func(in filetree.Directory) error { return in.Remove(path.Base(dir)) })
		}
	}
	for _, dir := range slices.Backward(missing) {
		if err := s.remakeDir(dir); err != nil {
			takeBack()
			return nil, err
		}
		made = append(made, dir)
	}
	return takeBack, nil
}

// remakeDir gives a directory the mode that it had. Nothing is known of one that somebody else has removed.
func (s *Span) remakeDir(dir string) error {
	const private = 0o700
	before := s.changes[dir].Before
	return filetree.InRoot(paths.Parent(dir), func(in filetree.Directory) error {
		err := in.Mkdir(path.Base(dir), private)
		if err != nil || before.Kind != filetree.Dir {
			return err
		}
		return in.Chmod(path.Base(dir), before.Mode|private)
	})
}

// ForUndo readies the span, and returns the changes that it adds for rebuildable directories.
// With keepsBuilds, such a directory stays unless the one around it goes.
func (s *Span) ForUndo(keepsBuilds bool) (rebuilt []filetree.Change, err error) {
	s.fit(true)
	for _, dir := range s.unlisted {
		c, changed := s.changes[dir]
		if !changed || !c.Adds() {
			continue
		}
		around, _ := s.nearestAbove(dir)
		goesAnyway := around.After.Kind == filetree.Dir && around.Before.Kind != filetree.Dir
		if s.present(dir) == nil || keepsBuilds && !goesAnyway {
			s.drop(dir)
		}
	}
	for _, dir := range s.paths() {
		c := s.changes[dir]
		if c.After.Kind != filetree.Dir || c.Before.Kind == filetree.Dir {
			continue
		}
		err := inDir(dir, s.Workspace, func(open filetree.Directory) error { return s.addRebuilt(open, dir, &rebuilt) })
		if err != nil && !filetree.IsGone(err) {
			return nil, err
		}
	}
	for _, c := range rebuilt {
		s.changes[c.After.Path] = c
	}
	return rebuilt, nil
}

// addRebuilt lists what a directory that is to go has besides the span's own files, if a tool can make that again.
func (s *Span) addRebuilt(open filetree.Directory, dir string, to *[]filetree.Change) error {
	names, err := open.Names()
	isUnlisted := paths.WithinAny(dir, s.unlisted)
	for i := 0; i < len(names) && err == nil; i++ {
		full := dir + "/" + names[i]
		if _, known := s.changes[full]; known {
			continue
		}
		info, _ := open.Lookup(names[i])
		isDir := info != nil && info.IsDir()
		if isUnlisted || isDir && looksRebuildable(full) {
			err = describeTree(open, full, to)
		}
	}
	return err
}

func describeTree(in filetree.Directory, full string, to *[]filetree.Change) error {
	name := path.Base(full)
	info, err := in.Lookup(name)
	if info == nil {
		return err
	}
	e, err := in.Describe(full, info, false)
	if err != nil {
		return err
	}
	*to = append(*to, filetree.Change{Before: filetree.Entry{Path: full}, After: e})
	if !info.IsDir() {
		return nil
	}
	return in.In(name, func(dir filetree.Directory) error {
		names, err := dir.Names()
		for i := 0; i < len(names) && err == nil; i++ {
			err = describeTree(dir, full+"/"+names[i], to)
		}
		return err
	})
}

// KeepRebuilt writes what ForUndo has returned.
func KeepRebuilt(last *filetree.Journal, rebuilt []filetree.Change) error {
	j := Rebuilt(last)
	if err := statedir.Remove(j.Dir); err != nil || len(rebuilt) == 0 {
		return err
	}
	if err := j.Create(); err != nil {
		return err
	}
	j.Changes = rebuilt
	filetree.SortChanges(j.Changes)
	return j.Save()
}

// ForApply readies the span to be made again, with what its undo took out of rebuildable directories.
func (s *Span) ForApply(rebuilt []filetree.Change) {
	for _, dir := range s.unlisted {
		if info := s.present(dir); s.changes[dir].Adds() && info != nil && info.IsDir() {
			s.drop(dir) // it has been made again
		}
	}
	for _, c := range rebuilt {
		_, known := s.changes[c.After.Path]
		if !known && s.changes[paths.Parent(c.After.Path)].After.Kind == filetree.Dir {
			s.changes[c.After.Path] = c
		}
	}
	s.fit(false)
}

// MayIgnore reports whether RemakeWorkspace, ForUndo or ForApply would do away with a conflict at a path.
func (s *Span) MayIgnore(path string) bool {
	if paths.Within(path, s.Workspace) && s.lacksWorkspace() {
		return true
	}
	c := s.changes[path]
	isSpecial := c.Before.Kind == filetree.Special || c.After.Kind == filetree.Special
	return s.isExpendable(path) || onlyRefreshes(c) || isSpecial
}

func (s *Span) fit(undo bool) {
	for path, c := range s.changes {
		expected, wanted := &c.Before, &c.After
		if undo {
			expected, wanted = wanted, expected
		}
		// A socket goes with its server, and neither it nor a pipe is made again.
		if expected.Kind == filetree.Special && (s.present(path) == nil || wanted.Kind == filetree.Special) {
			*expected = filetree.Entry{Path: path}
		}
		if wanted.Kind == filetree.Special {
			*wanted = filetree.Entry{Path: path}
		}
		s.changes[path] = c
		isNone := c.Adds() && c.Removes()
		if isNone || onlyRefreshes(c) && !s.has(*expected) {
			delete(s.changes, path)
		}
	}
	s.spareObjects(undo)
}

func (s *Span) drop(dir string) {
	maps.DeleteFunc(s.changes, func(path string, _ filetree.Change) bool { return paths.Within(path, dir) })
}

// present returns nil for a name that is free.
func (s *Span) present(file string) (info fs.FileInfo) {
	_ = inDir(paths.Parent(file), s.Workspace, func(dir filetree.Directory) (err error) {
		info, err = dir.Lookup(path.Base(file))
		return err
	})
	return info
}

// has reports whether a file is as an entry has it.
func (s *Span) has(e filetree.Entry) (same bool) {
	info := s.present(e.Path)
	_ = inDir(paths.Parent(e.Path), s.Workspace, func(dir filetree.Directory) error {
		now, err := dir.Describe(e.Path, info, e.Staged != "")
		same = err == nil && now.Same(e)
		return err
	})
	return same
}
