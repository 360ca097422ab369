package gitrepo

import (
	"os/exec"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestWhatParsesReadsAsGitReadsIt(t *testing.T) {
	dir := t.TempDir()
	header := rapid.SampledFrom([]string{"[core]", "[Core]", `[a "B c"]`, `[a "q\"\\x"]`, "[a.B]", "[core] k=v", `[a ""]`, "# [x]"})
	pieces := rapid.SampledFrom([]string{"v", "W", " ", "\"", "\"", "\\\n", "\\\r\n", `\n`, `\"`, `\\`, "#", ";", "=", "[x]", "\nk2 = z", "\xff"})
	parsed := 0
	property.Check(t, func(t *rapid.T) {
		var text string
		for range rapid.IntRange(1, 2).Draw(t, "sections") {
			text += header.Draw(t, "header") + "\n\tKey =" + strings.Join(rapid.SliceOfN(pieces, 0, 6).Draw(t, "value"), "") + "\n"
		}
		settings, err := ParseConfig([]byte(text))
		if err != nil {
			return
		}
		parsed++
		var ours string
		for _, s := range settings {
			ours += s.Name() + "\n" + s.Value + "\x00"
		}
		git := exec.Command("git", "config", "--file", "-", "--list", "--null")
		git.Dir, git.Stdin = dir, strings.NewReader(text)
		if theirs, err := git.Output(); err == nil && string(theirs) != ours {
			t.Fatalf("%q is %q to git and %q to us", text, theirs, ours)
		}
	})
	if parsed < 20 {
		t.Errorf("only %d cases parsed", parsed)
	}
}

func TestHarmlessChanges(t *testing.T) {
	const before = "[core]\nbare = false\n[alias]\nx = !true\n"
	for added, want := range map[string]bool{
		"[user]\nname = A": true,
		"[remote \"o\"]\r\nurl = git@example.test:r.git": true,
		"[core]\nfsmonitor = false":                      true,
		"[core]\nFSMonitor = ./x":                        false,
		"[core]\nhooksPath = x":                          false,
		"[core]\nworktree = /":                           false,
		"[alias]\nx = !true":                             false,
		"[user] name = A\n[core] pager = x":              false,
		"[remote \"o\"]\nurl = ext::sh":                  false,
		"[remote \"o\"]\nurl = ssh://-oProxyCommand=x/":  false,
		"[remote \"o\"]\nuploadpack = x":                 false,
		"[submodule \"s\"]\nupdate = !x":                 false,
		"[includeIf \"gitdir:/\"]\npath = x":             false,
		"[some]\nnew = setting":                          false,
		"[user]\nname = A\r[core]\rpager = x":            false,
	} {
		if got := HarmlessChange([]byte(before), []byte(before+added), nil); got != want {
			t.Errorf("%q: got %v", added, got)
		}
	}
	if HarmlessChange([]byte("[core]\nhooksPath = /dev/null\n"), nil, nil) {
		t.Error("taking a setting away can turn hooks on")
	}
}
