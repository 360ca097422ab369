package paths

import (
	"os"
	"path/filepath"
	"strings"
)

// QuoteGlob returns the pattern that matches path and nothing else.
func QuoteGlob(path string) string {
	if !strings.ContainsAny(path, `\*?[`) {
		return path
	}
	return strings.NewReplacer(`\`, `\\`, `*`, `\*`, `?`, `\?`, `[`, `\[`).Replace(path)
}

// Glob is [filepath.Glob] for an absolute pattern. It adds the names that it
// looks at to seen, and gives up when that passes limit.
func Glob(pattern string, seen *int, limit int) ([]string, bool) {
	matches := []string{"/"}
	for part := range strings.SplitSeq(strings.TrimPrefix(pattern, "/"), "/") {
		var next []string
		for _, dir := range matches {
			names := []string{part}
			if QuoteGlob(part) != part {
				names = namesIn(dir, limit+1)
			}
			if *seen += len(names) + 1; *seen > limit {
				return nil, false
			}
			for _, name := range names {
				if matched, _ := filepath.Match(part, name); matched && Exists(filepath.Join(dir, name)) {
					next = append(next, filepath.Join(dir, name))
				}
			}
		}
		matches = next
	}
	return matches, true
}

func namesIn(path string, most int) []string {
	dir, err := os.Open(path + "/.") // fails for a pipe, and does not wait on it
	if err != nil {
		return nil
	}
	defer dir.Close()
	names, _ := dir.Readdirnames(most)
	return names
}

// Covers reports whether path, or a folder above it, matches an absolute pattern.
func Covers(pattern, path string) bool {
	for ; ; path = Parent(path) {
		if matched, _ := filepath.Match(pattern, path); matched || path == "/" {
			return matched
		}
	}
}
