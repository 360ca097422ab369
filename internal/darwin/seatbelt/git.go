//go:build unix

package seatbelt

import (
	"regexp"
	"slices"
	"sync"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// These keep to the syntax that Seatbelt and Go have in common.
const (
	dotGitPattern = `/[.]git$`
	obeyedPattern = `/[.]git/((modules|worktrees)/.+/)?(hooks(/.*)?|config|config[.]worktree|commondir)$`
)

var obeyed = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile("(?is)" + obeyedPattern) })

// GitObeys reports whether path is a hook or a setting in some repository.
func GitObeys(path string) bool { return obeyed().MatchString(path) }

// gitGuards reports whether the patterns stop a change at path.
func (v *View) gitGuards(path string) bool {
	return (GitObeys(path) || isDotGit(path)) && !paths.WithinAny(path, slices.Concat(v.own, v.lifted))
}
