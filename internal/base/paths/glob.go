package paths

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// QuoteGlob returns the pattern that matches path and nothing else.
func QuoteGlob(path string) string {
	if onWindows { // where a backslash parts names
		return strings.NewReplacer(`*`, `[*]`, `?`, `[?]`, `[`, `[[]`).Replace(path)
	}
	if !strings.ContainsAny(path, `\*?[`) {
		return path
	}
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(path)
}

// MaxGlobbed bounds the names that all of a resolver's patterns may look at.
const MaxGlobbed = 20000

// MaxWalked bounds the names in the trees that ** searches.
const MaxWalked = 1_000_000

// anyDepth, as a whole name in a pattern, stands for any number of directories.
const anyDepth = "**"

// Glob is [filepath.Glob] for an absolute pattern, which may have ** in it.
// It is false past [MaxGlobbed] or [MaxWalked].
func (r *Resolver) Glob(pattern string) ([]string, bool) {
	matches := []string{"/"}
	if !Local(pattern) {
		return nil, true
	} else if onWindows {
		matches[0], pattern = pattern[:3], filepath.ToSlash(pattern[2:])
	}
	deep := false
	for part := range strings.SplitSeq(strings.TrimPrefix(pattern, "/"), "/") {
		// At the end it adds nothing, since a path covers all that is below it.
		if part == anyDepth {
			deep = true
			continue
		}
		var next []string
		for _, dir := range matches {
			if deep {
				next = append(next, r.matchesBelow(dir, part)...)
			} else {
				next = append(next, r.matchesIn(dir, part)...)
			}
			if r.globbed > MaxGlobbed || r.walked > MaxWalked {
				return nil, false
			}
		}
		slices.Sort(next)
		matches, deep = slices.Compact(next), false
	}
	return matches, true
}

func (r *Resolver) matchesIn(dir, pattern string) (matches []string) {
	names := []string{pattern}
	if QuoteGlob(pattern) != pattern {
		names = r.namesIn(dir)
	}
	r.globbed += len(names) + 1
	for _, name := range names {
		if match(pattern, name) && !Absent(Join(dir, name)) {
			matches = append(matches, Join(dir, name))
		}
	}
	return matches
}

// A treeEntry is a name at some depth in a tree.
type treeEntry struct{ dir, name string }

func (r *Resolver) matchesBelow(top, pattern string) (matches []string) {
	if r.trees == nil {
		r.trees = map[string][]treeEntry{}
	}
	tree, known := r.trees[top]
	if !known {
		tree = r.walk(top, nil)
		r.trees[top] = tree
	}
	for _, entry := range tree {
		if match(pattern, entry.name) {
			matches = append(matches, Join(entry.dir, entry.name))
		}
	}
	r.globbed += len(matches) + 1
	return matches
}

// walk adds all that is below dir to tree. It follows no symlink, and stays out of the kernel's directories.
func (r *Resolver) walk(dir string, tree []treeEntry) []treeEntry {
	if r.walked > MaxWalked || dir == "/proc" || dir == "/sys" {
		return tree
	}
	file := r.openDir(dir)
	if file == nil {
		return tree
	}
	entries, _ := file.ReadDir(MaxWalked + 1)
	_ = file.Close()
	r.walked += len(entries)
	for _, entry := range entries {
		tree = append(tree, treeEntry{dir, entry.Name()})
		if entry.IsDir() {
			tree = r.walk(Join(dir, entry.Name()), tree)
		}
	}
	return tree
}

func match(pattern, name string) bool {
	matched, _ := path.Match(Key(pattern), Key(name))
	return matched
}

// openDir returns nil for what cannot be listed.
func (r *Resolver) openDir(path string) *os.File {
	dir, err := os.Open(path + "/.") // fails for a pipe, and does not wait on it
	if errors.Is(err, os.ErrPermission) {
		resolved, _, _ := r.Resolve(path)
		r.Closed = append(r.Closed, cmp.Or(resolved, path))
	}
	return dir
}

func (r *Resolver) namesIn(path string) []string {
	dir := r.openDir(path)
	if dir == nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(MaxGlobbed + 1)
	return names
}

// Covers reports whether path, or a directory above it, matches an absolute pattern.
func Covers(pattern, path string) bool {
	if pattern == "/" {
		return true
	}
	names := strings.Split(strings.TrimSuffix(path, "/"), "/")
	// reached[i] says that the pattern so far matches the first i names.
	reached := make([]bool, len(names)+1)
	reached[0] = true
	for part := range strings.SplitSeq(strings.TrimSuffix(pattern, "/"), "/") {
		next := make([]bool, len(reached))
		for i := range next {
			if part == anyDepth {
				next[i] = slices.Contains(reached[:i+1], true)
			} else if i > 0 {
				next[i] = reached[i-1] && match(part, names[i-1])
			}
		}
		reached = next
	}
	return slices.Contains(reached, true)
}
