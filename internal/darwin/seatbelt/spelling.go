//go:build unix

package seatbelt

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// folds has the letters that a volume which ignores case takes for ASCII ones.
var folds = []struct{ letter, ascii string }{
	{"\u017f", "s"}, {"\u212a", "k"}, {"\u00df", "ss"}, {"\u1e9e", "ss"}, {"\ufb00", "ff"}, {"\ufb01", "fi"},
	{"\ufb02", "fl"}, {"\ufb03", "ffi"}, {"\ufb04", "ffl"}, {"\ufb05", "st"}, {"\ufb06", "st"},
}

// anyCase widens a pattern in lower case to every spelling, and a little more. Only
// ASCII goes in brackets, as Seatbelt may match by bytes.
func anyCase(pattern string) string {
	var b strings.Builder
	joined := 0 // a ligature may have stood for the letters before this offset
	for i, c := range pattern {
		if !unicode.IsLetter(c) {
			b.WriteRune(c)
			continue
		}
		ways, optional := []string{string(c), string(unicode.ToUpper(c))}, i < joined
		if c <= unicode.MaxASCII {
			ways = []string{"[" + ways[0] + ways[1] + "]"}
		}
		for _, fold := range folds {
			if strings.HasPrefix(pattern[i:], fold.ascii) {
				ways = append(ways, fold.letter)
				joined = max(joined, i+len(fold.ascii))
			}
		}
		if len(ways) > 1 {
			ways[0] = "(" + strings.Join(ways, "|") + ")"
		}
		b.WriteString(ways[0])
		if optional {
			b.WriteByte('?')
		}
	}
	return b.String()
}

// denySpellings keeps a missing closed name from being made with one of the folds in
// it. The volume would then find that file by the closed name.
func (v *View) denySpellings(w *writer) {
	closed := v.pinned()
	for _, p := range v.places {
		if !p.write {
			closed = append(closed, p.path)
		}
	}
	slices.Sort(closed)
	for _, path := range slices.Compact(closed) {
		name, dir := strings.ToLower(filepath.Base(path)), paths.Parent(path)
		var letters []string
		for _, fold := range folds {
			if strings.Contains(name, fold.ascii) {
				letters = append(letters, fold.letter)
			}
		}
		if len(letters) > 0 && v.at(dir).write && !paths.Exists(path) {
			w.deny("file-write-create", form("require-all", w.match("subpath", dir),
				w.match("regex", "/"+anyCase(regexp.QuoteMeta(name))+"$"),
				w.match("regex", "("+strings.Join(letters, "|")+")[^/]*$")))
		}
	}
}
