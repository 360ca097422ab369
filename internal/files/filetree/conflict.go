package filetree

import (
	"cmp"
	"path"
	"slices"
	"strings"
)

// conflict notes that the command's version cannot have this name. It keeps a file or a symlink under another.
func (m *merge) conflict(name string, version Entry) {
	if version.isFileOrLink() {
		aside, rest := m.asideFor(name)
		if m.mayKeep(name, aside, aside+rest) {
			err := m.keep(aside, rest, version)
			if err == nil {
				name = aside + rest
			}
			m.err = cmp.Or(m.err, err)
		}
	}
	m.conflicts = append(m.conflicts, name)
}

// mayKeep reports whether the policy allows a conflict file, which must also uncover nothing hidden.
func (m *merge) mayKeep(original, aside, file string) bool {
	verdict := m.At(file)
	if !verdict.WritesHost() || !m.At(aside).WritesHost() {
		return false
	}
	return verdict.InHiddenPlace() || !m.At(original).InHiddenPlace()
}

// asideFor returns a new name for a path, or for the first directory that it lacks, and the rest of the path.
func (m *merge) asideFor(name string) (aside, rest string) {
	top := name
	for strings.Contains(top, "/") && !m.hasDir(path.Dir(top)) {
		top = path.Dir(top)
	}
	if m.asides[top] == "" {
		m.asides[top] = path.Join(path.Dir(top), conflictName(path.Base(top)))
	}
	return m.asides[top], name[len(top):]
}

func (m *merge) hasDir(name string) bool {
	dir, err := Descend(m.top, name)
	if err == nil {
		_ = dir.Close()
	}
	return err == nil
}

// keep writes a version at aside+rest, with no execute bits.
func (m *merge) keep(aside, rest string, version Entry) error {
	dir, err := Descend(m.top, path.Dir(aside))
	if err != nil {
		return err
	}
	parts := strings.Split(path.Base(aside)+rest, "/")
	for _, part := range parts[:len(parts)-1] {
		outer := dir
		_ = outer.Mkdir(part, ownerAccess) // or it is there already
		dir, err = Descend(outer, part)
		_ = outer.Close()
		if err != nil {
			return err
		}
	}
	defer dir.Close()
	version.Mode &^= 0o111
	// The entry keeps its path, as a backend knows the content by the name that the command gave it.
	return m.put(Directory{Root: dir}, parts[len(parts)-1], Change{After: version})
}

// holdBack takes out the removals that may be halves of denied moves. Each denied file of new content
// is kept as a conflict beside the file that it most likely came from, so the edit is not lost either.
func (m *merge) holdBack(allowed, denied []Change) []Change {
	moves := findDeniedMoves(allowed, denied)
	held := map[string]bool{}
	for _, e := range slices.Concat(moves.unchanged, moves.edited) {
		held[e.Path] = true
	}
	sources := moves.edited
	for _, version := range moves.rewritten[:min(len(moves.rewritten), len(sources), MaxListed)] {
		i := likeliestSource(sources, version)
		m.conflict(sources[i].Path, version)
		sources = slices.Delete(sources, i, i+1)
	}
	for _, e := range sources {
		m.conflicts = append(m.conflicts, e.Path)
	}
	return slices.DeleteFunc(allowed, func(c Change) bool { return held[c.Before.Path] })
}
