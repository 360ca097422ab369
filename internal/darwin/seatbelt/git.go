//go:build unix

package seatbelt

import (
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// These say for a profile what [gitrepo.IsDotGit] and [gitrepo.Obeys] say in Go.
// They keep to the syntax that Seatbelt and Go have in common, so that a test can compare the two.
const (
	dotGitPattern = `/[.]git$`
	obeyedPattern = `/[.]git/((modules|worktrees)/.+/)?(hooks(/.*)?|config|config[.]worktree|commondir)$`
)

// gitGuards reports whether the patterns stop a change at path.
func (v *View) gitGuards(path string) bool {
	return (gitrepo.Obeys(path) || gitrepo.IsDotGit(path)) && !paths.WithinAny(path, slices.Concat(v.own, v.lifted))
}
