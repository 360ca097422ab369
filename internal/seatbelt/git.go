//go:build unix

package seatbelt

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"github.com/cordon-run/cordon/internal/paths"
)

// These keep to the syntax that Seatbelt and Go have in common.
const (
	dotGitPattern = `/[.]git$`
	obeyedPattern = `/[.]git/((modules|worktrees)/.+/)?(hooks(/.*)?|config|config[.]worktree|commondir)$`
)

var obeyed = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?is)" + obeyedPattern) })

// GitObeys reports whether path is a hook or a setting in some repository.
func GitObeys(path string) bool { return obeyed().MatchString(path) }

func anyCase(pattern string) string {
	var b strings.Builder
	for _, c := range pattern {
		if unicode.IsLetter(c) {
			b.WriteString("[" + string(c) + string(unicode.ToUpper(c)) + "]")
		} else {
			b.WriteRune(c)
		}
	}
	return b.String()
}

// gitGuards reports whether the patterns stop a change at path.
func (v *View) gitGuards(path string) bool {
	return (GitObeys(path) || isDotGit(path)) && !paths.WithinAny(path, slices.Concat(v.own, v.lifted))
}
