package gitrepo

import (
	"regexp"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestWhichPathsGitObeys(t *testing.T) {
	for file, want := range map[string]struct{ obeyed, hook bool }{
		"/w/.git/hooks/pre-commit":             {true, true},
		".git/hooks/pre-commit":                {true, true},
		"/w/.GIT/Hooks/pre-commit":             {true, true},
		"/w/.git/hoo\u212a\u017f/pre-commit":   {true, true},
		"/w/.git/hooks/lib/helper":             {true, true},
		"/w/.git/modules/a/b/hooks/pre-commit": {true, true},
		"/w/.git/hooks/pre-commit.sample":      {true, false},
		"/w/.git/hooks":                        {true, false},
		"/w/.git/con\ufb01g":                   {true, false},
		"/w/.git/worktrees/a/config.worktree":  {true, false},
		"/w/.git/worktrees/a/commondir":        {true, false},
		"/w/.git":                              {},
		"/w/.git/config.lock":                  {},
		"/w/.git/modules/hooks/HEAD":           {},
		"/w/.git/refs/heads/hooks/fix":         {},
		"/w/a.git/hooks/pre-commit":            {},
		"/w/src/hooks/config":                  {},
	} {
		if Obeys(file) != want.obeyed || IsHook(file) != want.hook {
			t.Errorf("%s: obeyed %v, hook %v, want %+v", file, Obeys(file), IsHook(file), want)
		}
	}
}

func TestNamesAgreeWithARegularExpressionInAnyLetterCase(t *testing.T) {
	const gitDir = `(?is)/[.]git/((modules|worktrees)/.+/)?`
	obeyed := regexp.MustCompile(gitDir + `(hooks(/.*)?|config|config[.]worktree|commondir)$`)
	inHooks := regexp.MustCompile(gitDir + `hooks/.`)
	component := rapid.SampledFrom([]string{
		".git", ".Git", "modules", "WorkTrees", "hooks", "HOOKS", "config", "config.worktree", "commondir",
		"HEAD", "a", "a.git", "a.sample", "a\n",
	})
	hooks := 0
	property.Check(t, func(t *rapid.T) {
		file := rapid.SampledFrom([]string{"", "/.git", "/.git/modules"}).Draw(t, "start")
		for _, name := range rapid.SliceOfN(component, 8, 8).Draw(t, "components") {
			file += "/" + name
			if Obeys(file) != obeyed.MatchString(file) || Obeys(file) != Obeys(strings.ToUpper(file)) {
				t.Fatalf("Obeys(%q) is %v", file, Obeys(file))
			}
			if IsHook(file) != (inHooks.MatchString(file) && name != "a.sample") {
				t.Fatalf("IsHook(%q) is %v", file, IsHook(file))
			}
			if IsHook(file) {
				hooks++
			}
		}
	})
	if hooks < 20 {
		t.Errorf("only %d paths were hooks", hooks)
	}
}
