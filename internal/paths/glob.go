package paths

import (
	"cmp"
	"errors"
	"os"
	"path"
	"path/filepath"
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

// Glob is [filepath.Glob] for an absolute pattern. It is false past [MaxGlobbed].
func (r *Resolver) Glob(pattern string) ([]string, bool) {
	matches := []string{"/"}
	if !Local(pattern) {
		return nil, true
	} else if onWindows {
		matches[0], pattern = pattern[:3], filepath.ToSlash(pattern[2:])
	}
	for part := range strings.SplitSeq(strings.TrimPrefix(pattern, "/"), "/") {
		var next []string
		for _, dir := range matches {
			names := []string{part}
			if QuoteGlob(part) != part {
				names = r.namesIn(dir)
			}
			if r.globbed += len(names) + 1; r.globbed > MaxGlobbed {
				return nil, false
			}
			for _, name := range names {
				if match(part, name) && !Absent(Join(dir, name)) {
					next = append(next, Join(dir, name))
				}
			}
		}
		matches = next
	}
	return matches, true
}

func match(pattern, name string) bool {
	matched, _ := path.Match(Key(pattern), Key(name))
	return matched
}

func (r *Resolver) namesIn(path string) []string {
	dir, err := os.Open(path + "/.") // fails for a pipe, and does not wait on it
	if errors.Is(err, os.ErrPermission) {
		resolved, _, _ := r.Resolve(path)
		r.Closed = append(r.Closed, cmp.Or(resolved, path))
	}
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(MaxGlobbed + 1)
	return names
}

// Covers reports whether path, or a folder above it, matches an absolute pattern.
func Covers(pattern, path string) bool {
	for ; ; path = Parent(path) {
		if matched := match(pattern, path); matched || path == "/" {
			return matched
		}
	}
}
