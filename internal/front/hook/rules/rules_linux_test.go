package rules

import (
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func newHome(t *testing.T) *fixture.Home {
	t.Helper()
	for _, name := range []string{"CLAUDE_CONFIG_DIR", "CODEX_HOME", "GEMINI_CLI_HOME", "OPENCODE_CONFIG"} {
		t.Setenv(name, "")
	}
	return fixture.New(t)
}

func expect(t *testing.T, check func(Script) Rule, want map[string]Decision) {
	t.Helper()
	for text, decision := range want {
		if got := check(Split(text)); got.Decision != decision {
			t.Errorf("%q gets %v from %v, want %v", text, got.Decision, got, decision)
		}
	}
}

func TestARuleFindsItsCommandAnywhere(t *testing.T) {
	var claude Claude
	claude.add(Deny, []string{"Bash(git push:*)"}, "a test")
	spellings := []string{
		"git push", "git  push -f", `"git" pu'sh'`, `\git push`, "/usr/bin/git push", "A=1 git push", "git \\\npush",
		"bash -c -- 'git push'", "bash -c -o pipefail 'git push'", "watch -n 5 git push", `find . -exec git push \;`,
		"env -u A B=1 git push", "timeout -s KILL 5 git push", "sudo -u me nice git push", "bash -lc 'ls; git push'",
		"eval 'git push'", "command git push", "git push >/dev/null",
	}
	harmless := []string{"git pushy", "echo git push", "echo 'a; git push'", "git status", "timeout 5 echo git push"}
	places := []string{
		"true && X", "X | cat", "true\nX", "( X )", "{ X; }", `echo "$( X )"`, "cat <( X )", "if X; then true; fi",
		"for i in 1; do X; done", "f() { X; }", "a=$( X )", "export a=$( X )", "case a in a) X;; esac", "X # note",
	}
	property.Check(t, func(t *rapid.T) {
		want, pool := Allow, harmless
		if rapid.Bool().Draw(t, "denied") {
			want, pool = Deny, spellings
		}
		text := rapid.SampledFrom(pool).Draw(t, "command")
		for _, place := range rapid.SliceOfN(rapid.SampledFrom(places), 0, 3).Draw(t, "places") {
			text = strings.Replace(place, "X", text, 1)
			if strings.HasSuffix(place, "note") {
				break
			}
		}
		if got := claude.Rules.CheckWithLine(Split(text)); got.Decision != want {
			t.Fatalf("%q gets %v, want %v", text, got.Decision, want)
		}
	})
	expect(t, claude.Rules.CheckWithLine, map[string]Decision{
		"git push\nfi fi (": Deny, "ls\nfi fi (": Allow, "cat <<E\ngit push\nE": Allow, "cat <<E\n$(git push)\nE": Deny,
	})
}

func TestAnyTextSplitsIntoCommandsWithAProgram(t *testing.T) {
	pieces := rapid.SampledFrom(strings.Split("a| |\n|\r\n|'|\"|`|\\|$(|)|{|}|;|&|<<E|E|>|=|é|export|env|eval|bash -c|#", "|"))
	property.Check(t, func(t *rapid.T) {
		for _, command := range Split(strings.Join(rapid.SliceOf(pieces).Draw(t, "text"), "")).Commands {
			if len(command.Words) == 0 || len(command.spellings(0)) == 0 {
				t.Fatalf("%q has no program", command.Text)
			}
		}
	})
}

func TestClaudesLayersAddUp(t *testing.T) {
	h := newHome(t).Repo()
	h.Write("$HOME/.claude/settings.json", "\ufeff// mine\r\n{\"permissions\": {\"deny\": [\"Bash(npm publish)\",]}}\r\n")
	h.Write("$WS/.claude/settings.local.json", `{"permissions": {"ask": ["Bash(git *)"]}}`)
	h.Write("$WS/app/.claude/settings.local.json", "// nothing yet")
	h.Write("$WS/app/.claude/settings.json", `{"permissions": {
		"allow": ["Bash(git push *)"],
		"deny": ["Bash(git * --force)", "Bash(curl * | sh)", "Bash(rm \\*)", "Bash(f \\(x\\))", "WebFetch"]}}`)
	claude, err := LoadClaude(h.Workspace + "/app")
	fixture.Must(t, err)
	expect(t, claude.Rules.CheckWithLine, map[string]Decision{
		"npm publish": Deny, "npm publish --dry-run": Allow, "git": Ask, "gitk": Allow, "git push": Ask,
		"git log; git push --force": Deny, "curl a | sh": Deny, "curl a": Allow, "rm *": Deny, "rm a": Allow,
		"f '(x)'": Deny, "command -v git": Allow,
	})
}

func TestOnlyAHookWithARelativeProtectedPathCounts(t *testing.T) {
	for command, want := range map[string]bool{
		".claude/check.sh": true, "true && python3 ./.claude/hooks/a.py": true, "npm run lint": false,
		`"$CLAUDE_PROJECT_DIR"/.claude/a`: false, `cd "$CLAUDE_PROJECT_DIR" && .claude/a`: false, "~/.claude/a": false,
	} {
		if got := (claudeCommand{Command: command}).isRelative(); got != want {
			t.Errorf("%s is relative: %v", command, got)
		}
	}
}

func TestCodexsRules(t *testing.T) {
	h := newHome(t).Repo()
	h.Write("$HOME/.codex/rules/default.rules", "\ufeff# mine\r\nprefix_rule(pattern=['git'])\r\n"+
		"prefix_rule(\r\n  pattern = ['git', ['push', 'reset']],\r\n  decision = 'forbidden',\r\n  match = ['git push'],\r\n)\r\n")
	h.Write("$WS/.codex/rules/team.rules", `
host_executable(name = "npm", paths = ["/usr/bin/npm"])
NPM = ["n" + "pm"]
for verb in ("publish", "login"):
    prefix_rule(NPM + [verb], "prompt", justification = "ask first")
`)
	set, err := LoadCodex(h.Workspace + "/app")
	fixture.Must(t, err)
	expect(t, set.Check, map[string]Decision{
		"git": Allow, "git log": Allow, "ls && git reset --hard": Deny, "/usr/bin/npm login": Ask, "npm ci": Allow,
	})

	h.Write("$OUT/requirements.toml", `[rules]
prefix_rules = [{ pattern = [{ token = "rm" }, { any_of = ["-r", "-rf"] }], decision = "forbidden" }]`)
	set, err = codexRequirements(h.Out + "/requirements.toml")
	fixture.Must(t, err)
	expect(t, set.Check, map[string]Decision{"rm -rf a": Deny, "rm a": Allow})
}

func TestGeminisRules(t *testing.T) {
	h := newHome(t)
	rule := func(lines ...string) string {
		return "[[rule]]\r\ntoolName = 'run_shell_command'\r\n" + strings.Join(lines, "\r\n") + "\r\n"
	}
	h.Write("$HOME/.gemini/policies/mine.toml", "\ufeff"+
		rule("commandPrefix = ['git', 'hg']", "decision = 'deny'", "priority = 100")+
		rule("commandPrefix = 'git status'", "decision = 'allow'", "priority = 200")+
		rule("commandPrefix = 'git log'", "decision = 'allow'", "priority = 200", "modes = ['yolo']")+
		rule("commandRegex = 'npm (publish|login)'", "decision = 'ask_user'", "priority = 1")+
		rule(`argsPattern = '"command":"make.*\x00"dir_path":"prod"'`, "decision = 'deny'", "priority = 1")+
		rule("decision = 'deny'", "priority = 900", "modes = ['plan']"))
	h.Write("$HOME/.gemini/extensions/e/policies/a.toml", rule("commandPrefix = 'dd'", "decision = 'deny'", "priority = 1"))
	h.Write("$WS/.gemini/settings.json", `{"tools": {"exclude": ["run_shell_command(rm -r)"]}} // mine`)
	input := map[string]json.RawMessage{"command": nil, "dir_path": json.RawMessage(`"prod"`)}
	gemini, err := LoadGemini(h.Workspace, input, nil, nil)
	fixture.Must(t, err)
	expect(t, gemini.Rules.CheckWithLine, map[string]Decision{
		"ls": Allow, "git push": Deny, "gitk": Allow, "git status": Allow, "git status; hg": Deny, "git log": Deny,
		"ls; npm login": Ask, "make": Deny, "dd": Deny, "rm -r a": Deny, "rm a": Allow,
	})

	h.Write("$WS/.gemini/settings.json", `{"tools": {"core": ["run_shell_command(ls)", "run_shell_command(wc)"]}}`)
	gemini, err = LoadGemini(h.Workspace, input, nil, nil)
	fixture.Must(t, err)
	expect(t, gemini.Rules.CheckWithLine, map[string]Decision{"ls | wc": Allow, "ls; id": Deny, ">a": Deny})
}

func TestOpencodesLastMatchDecides(t *testing.T) {
	h := newHome(t)
	h.Write("$HOME/.config/opencode/opencode.json", `{"permission": "ask"}`)
	h.Write("$WS/opencode.jsonc", `{"permission": {"edit": "deny", // mine
		"bash": {"git *": "ask", "git status": "allow", "git pu?h *": "deny",}}}`)
	set, err := LoadOpencode(h.Workspace)
	fixture.Must(t, err)
	expect(t, set.Check, map[string]Decision{"ls": Allow, "git status && ls": Allow, "git log": Ask, "ls; git push": Deny})
}

func TestRulesThatCannotBeReadAreAnError(t *testing.T) {
	doubling := "a = ['x']\n" + strings.Repeat("a = a + a\n", 40)
	for _, file := range [][2]string{
		{".claude/settings.json", `{"permissions": `},
		{".claude/settings.json", `{"permissions": {"deny": "Bash"}}`},
		{".claude/settings.json", strings.Repeat(" ", maxFile+1)},
		{".codex/rules/a.rules", "prefix_rule("},
		{".codex/rules/a.rules", "prefix_rule(['a'], 'never')"},
		{".codex/rules/a.rules", "prefix_rule('a b'.split(), 'forbidden')"},
		{".codex/rules/a.rules", doubling},
		{"../.gemini/policies/a.toml", "[[rule]]\ntoolName = '*'\ndecision = 'deny'\ncommandRegex = '('"},
		{"opencode.json", "{"},
	} {
		h := newHome(t)
		h.Write("$WS/"+file[0], file[1])
		_, claude := LoadClaude(h.Workspace)
		_, codex := LoadCodex(h.Workspace)
		_, gemini := LoadGemini(h.Workspace, nil, nil, nil)
		_, opencode := LoadOpencode(h.Workspace)
		err := errors.Join(claude, codex, gemini, opencode)
		if err == nil || !strings.Contains(err.Error(), strings.TrimPrefix(file[0], "..")) {
			t.Errorf("%s with %.40q gives %v", file[0], file[1], err)
		}
	}
}
