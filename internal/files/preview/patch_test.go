package preview

import (
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/cordon-run/cordon"
)

func TestNoNameMakesALineOrSteersATerminal(t *testing.T) {
	for _, kind := range []string{"file", "folder", "special"} {
		render := func(name string) string {
			state := &cordon.FileState{Type: kind, Mode: "0644"}
			moved := cordon.Change{Status: "renamed", Path: name, From: name + "2", Before: state, After: state}
			link := cordon.Change{Status: "added", Path: "l", After: &cordon.FileState{Type: "link", Target: name}}
			return OneLine(moved) + OneLine(link) + Unified(moved) + Unified(cordon.Change{Status: "added", Path: name, After: state, Omitted: "binary"})
		}
		for _, name := range []string{"a\ndiff --git a/x b/x", "\x1b[2J", "a\rb", "\xff", "\u202e", "\u009b", `"\`} {
			text := render(name)
			if strings.Count(text, "\n") != strings.Count(render("plain"), "\n") || !utf8.ValidString(text) || strings.ContainsAny(text, "\x1b\r\u202e\u009b") {
				t.Errorf("%q gives %q", name, text)
			}
		}
	}
}

func TestOnlyNewObjectsAreLeftOut(t *testing.T) {
	id := strings.Repeat("c", 38)
	for path, want := range map[string]bool{
		".git/objects/ab/" + id: true, "/r/.git/objects/pack/pack-ab" + id + ".idx": true, ".git/objects/info/alternates": false, "x.git/objects/ab/" + id: false,
		".git/objects/run.sh": false, "v/.git/objects/ab/x.py": false, ".git/objects/ab/" + id + "/x": false, ".git/objects/pack/pack-ab" + id + ".so": false,
	} {
		if IsGitObject(cordon.Change{Path: path, Status: "added", Omitted: "binary"}) != want || IsGitObject(cordon.Change{Path: path, Status: "deleted", Omitted: "binary"}) {
			t.Error(path)
		}
	}
}
