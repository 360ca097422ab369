package spread

import (
	"path/filepath"
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// Lacks reports whether no rule reaches a path. That goes for a spread directory, and for what came into one late.
func (s *Spread) Lacks(path string) bool {
	if s == nil {
		return false
	}
	// If it is a mount point, it may have the inode number of one beside it.
	if s.dirs[path] != nil {
		return true
	}
	entry, dir := s.entryAbove(path)
	return dir != nil && !dir.hasRuleFor(entry)
}

// entryAbove returns the entry of a spread directory that path is or lies in. dir is nil if a tree's rule comes first.
func (s *Spread) entryAbove(path string) (entry string, dir *directory) {
	for ; ; path = paths.Parent(path) {
		inode, isTree := s.trees[path]
		if isTree && (inode == 0 || paths.StampOf(path).Inode == inode) {
			return "", nil
		}
		if dir := s.dirs[paths.Parent(path)]; dir != nil {
			return path, dir
		}
	}
}

// hasRuleFor goes by the inode, as a rule does. Landlock holds on to each, so none is used again.
func (d *directory) hasRuleFor(entry string) bool {
	inode, name := paths.StampOf(entry).Inode, filepath.Base(entry)
	if d.inodes[inode] {
		return true
	}
	if inode == 0 || !slices.Contains(d.names, name) {
		return false
	}
	// A listing has another number than stat for a mount point or a subvolume.
	for listed, listedInode := range new(lister).entries(paths.Parent(entry)) {
		if listed == name && d.inodes[listedInode] {
			d.inodes[inode] = true
			return true
		}
	}
	return false
}

// Listed reports whether a name got a rule at the start, whatever has it now.
func (s *Spread) Listed(path string) bool {
	dir := s.dirs[paths.Parent(path)]
	return dir != nil && slices.Contains(dir.names, filepath.Base(path))
}
