//go:build unix

package seatbelt

import (
	"regexp"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestTheProfilesPatternsAgreeWithGitrepo(t *testing.T) {
	obeyed, dotGit := regexp.MustCompile(anyCase(obeyedPattern)), regexp.MustCompile(anyCase(dotGitPattern))
	name := rapid.SampledFrom([]string{
		".git", ".GIT", "modules", "worktrees", "hooks", "Hoo\u212as", "config", "con\ufb01g.worktree", "commondir", "a",
	})
	property.Check(t, func(t *rapid.T) {
		path := rapid.SampledFrom([]string{"/w", "/w/.git", "/w/.git/modules"}).Draw(t, "start")
		for _, next := range rapid.SliceOfN(name, 5, 5).Draw(t, "names") {
			path += "/" + next
			if obeyed.MatchString(path) != gitrepo.Obeys(path) || dotGit.MatchString(path) != gitrepo.IsDotGit(path) {
				t.Fatalf("they disagree on %s", path)
			}
		}
	})
}
