package undo

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// BeforeRename must come before a rename that is no exchange. A name with no Top is one whose changes are not saved,
// and it has the host's path if there is one. It reports whether [Saver.Settle] must come before the next call.
func (s *Saver) BeforeRename(from, to Name) (settles bool) {
	if s.stopped {
		return false
	}
	moved := from.stat()
	var source, target *node
	if to.Top != "" {
		replaced := to.stat()
		target = s.touch(to, replaced, false)
		if target != nil {
			s.prepare(Remove, target, to.Path, replaced)
		}
	}
	if from.Top != "" && target == nil {
		s.saveTree(from, moved)
	} else if from.Top != "" {
		source = s.touch(from, moved, true)
	}
	if moved.isDir() {
		s.store.forgetDir()
	}
	carries := moved.isDir() || source != nil && source.holds != nil
	if target != nil && carries {
		s.moving = &entry{kind: logMoving, path: to.Path, before: moved}
		if source != nil {
			s.moving.other = from.Path
		}
		s.store.add(s.moving)
	}
	movesSaved := from.Top != "" && s.store.hasContents()
	if s.store.isOpen() || target != nil || movesSaved {
		s.flush()
	}
	return s.moving != nil
}

// saveTree is for what leaves for a place where its changes will not be seen.
func (s *Saver) saveTree(name Name, now stat) {
	n := s.touch(name, now, false)
	if n == nil || s.stopped {
		return
	}
	if n.holds != nil && now.isFile() {
		s.save(n.holds.file, name.Path, now, false)
	}
	if !now.isDir() || !n.holdsAny() {
		return
	}
	if dir, err := paths.OpenDir(name.Path); err == nil {
		defer unix.Close(dir)
		defer regain(dir, unix.S_IFDIR, unix.S_IRUSR|unix.S_IXUSR)()
	}
	entries, err := listDir(name.Path)
	if err != nil {
		s.MarkUnsaved(unsaved(s.Saving, name.Path, err))
	}
	for _, child := range entries {
		inner := Name{Path: name.Path + "/" + child, Top: name.Top, Secret: name.Secret}
		s.saveTree(inner, inner.stat())
	}
}

func listDir(path string) ([]string, error) {
	dir, err := paths.OpenNoLinks(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(-1)
}

// Settle finds out whether the last rename has happened. If it has not and may yet, Settle returns false.
func (s *Saver) Settle(mayYet bool) (settled bool) {
	move := s.moving
	if move == nil {
		return true
	}
	now := Name{Path: move.path}.stat()
	happened := now.inode == move.before.inode && now.kind() == move.before.kind()
	if !happened && !mayYet && move.other != "" {
		// Somebody else may have taken it from its new name since.
		happened = Name{Path: move.other}.stat().inode != move.before.inode
	}
	if !happened && mayYet {
		return false
	}
	s.moving = nil
	s.store.forgetDir()
	s.store.add(&entry{kind: logMoved, flags: flagIf(happened, flagHappened)})
	if happened {
		s.move(move.other, move.path)
	}
	s.flush()
	return true
}
