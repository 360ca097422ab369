package filetree

import (
	"path"
	"strings"

	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// A list of changes shows a move as a removal and a write.
// If the write is denied, the removal alone would lose the file.

// deniedMoves has the removals that must not be made, as each may be half of a denied move.
type deniedMoves struct {
	// unchanged has the files and symlinks whose very content was denied under another name.
	unchanged []Entry
	// edited has the files that a denied file of new content may have come from. Nothing tells which
	// of them it did come from, if any.
	edited []Entry
	// rewritten has those denied files.
	rewritten []Entry
}

// findDeniedMoves returns the allowed removals that denied writes hold back.
func findDeniedMoves(allowed, denied []Change) (m deniedMoves) {
	deniedSums, removedSums, keptSums := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, c := range denied {
		if c.After.hasContent() {
			deniedSums[c.After.Sum] = true
		}
	}
	var removed []Entry
	for _, c := range allowed {
		keptSums[c.After.Sum] = true
		if c.Removes() && c.Before.hasContent() {
			removed = append(removed, c.Before)
			removedSums[c.Before.Sum] = true
		}
	}
	names, fromAnyName := map[string]bool{}, false
	for _, c := range denied {
		if c.writesFile() && !removedSums[c.After.Sum] {
			m.rewritten = append(m.rewritten, c.After)
			names[path.Base(c.After.Path)] = true
			fromAnyName = fromAnyName || !gitMaintains(c.After.Path)
		}
	}
	for _, e := range removed {
		switch {
		case deniedSums[e.Sum]:
			m.unchanged = append(m.unchanged, e)
		case e.Kind != File || keptSums[e.Sum]:
		// A lock or a ref that git removed must go, or the repository is left in a state that git never made.
		case names[path.Base(e.Path)], fromAnyName && !inGitDir(e.Path):
			m.edited = append(m.edited, e)
		}
	}
	return m
}

func (e Entry) hasContent() bool { return e.Kind == Link || e.Kind == File && e.Size > 0 }

func (c Change) writesFile() bool {
	return c.After.Kind == File && c.After.Size > 0 && c.After.Sum != c.Before.Sum
}

func inGitDir(name string) bool { return strings.Contains("/"+name, "/.git/") }

// gitMaintains reports whether a file is one that git writes from its own data. It moves only with its repository.
func gitMaintains(name string) bool {
	base := path.Base(name)
	if !inGitDir(name) {
		return base == ".git"
	}
	return base == "commondir" || gitrepo.IsConfig(base)
}

// likeliestSource prefers a file of the same name, and then the closest in size.
func likeliestSource(sources []Entry, version Entry) (best int) {
	distance := func(e Entry) int64 {
		if path.Base(e.Path) == path.Base(version.Path) {
			return -1
		}
		return max(e.Size-version.Size, version.Size-e.Size)
	}
	for i, e := range sources {
		if distance(e) < distance(sources[best]) {
			best = i
		}
	}
	return best
}
