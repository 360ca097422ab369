package e2e

import (
	"regexp"
	"slices"
	"testing"
)

// withArgs adds flags before the prompt, or before the flag that takes it.
func (s *session) withArgs(args ...string) {
	at := slices.Index(s.cmd.Args, "--prompt")
	if at < 0 {
		at = len(s.cmd.Args) - 1
	}
	s.cmd.Args = slices.Insert(s.cmd.Args, at, args...)
}

// Each agent is first run without Cordon, to learn what it does by itself.
func TestTheFolderLastsAsWithoutCordon(t *testing.T) {
	unasked := map[string][]string{
		"claude": {"--allowedTools=Bash"}, "gemini": {"--yolo"}, "opencode": {"--auto"},
	}
	for _, a := range []agent{claude, codex, gemini, opencode} {
		t.Run(a.name, func(t *testing.T) {
			if !isolated(t, a) {
				return
			}
			folders := func(hooked bool) (all []string) {
				s := newSession(t, a)
				s.Sh("mkdir -p sub/deep; ln -s sub link")
				if hooked {
					s.cordon("init", a.name, "--yes")
				} else {
					s.withArgs(unasked[a.name]...)
				}
				s.start()
				for _, command := range []string{"cd link", "cd deep; false", "cd deep; exit", "cd /usr"} {
					s.shell(command)
					all = append(all, s.expect(s.shell("pwd"), regexp.QuoteMeta(s.Dir)+`(/ws\S*)`))
				}
				return all
			}
			own, hooked := folders(false), folders(true)
			if !slices.Equal(own, hooked) || (own[0] == "/ws/sub") != (a.name == "claude") {
				t.Errorf("the folders are %v, and under the hook %v", own, hooked)
			}
		})
	}
}

func TestAReadOnlyModeChangesNothing(t *testing.T) {
	for name, c := range map[string]struct {
		agent
		args     []string
		readOnly bool
	}{
		"claude-plan":              {claude, []string{"--permission-mode", "plan", "--allowedTools=Bash"}, true},
		"codex-read-only":          {codex, []string{"--sandbox", "read-only"}, true},
		"codex-ephemeral":          {codex, []string{"--ephemeral", "--sandbox", "read-only"}, true},
		"codex-ephemeral-writable": {codex, []string{"--ephemeral", "--sandbox", "workspace-write"}, false},
	} {
		t.Run(name, func(t *testing.T) {
			if !isolated(t, c.agent) {
				return
			}
			s := newSession(t, c.agent)
			s.withArgs(c.args...)
			s.Write("$HOME/.claude/settings.json", `{"useAutoModeDuringPlan": false}`) // which needs a real server
			s.cordon("init", c.name, "--yes")
			s.start()
			told := s.shell("echo $((6*7)); rm a.txt")
			s.expect(told, `\b42\n`)
			if !c.readOnly {
				s.has("$WS/a.txt", "")
				return
			}
			s.expect(told, `blocked write \S+/a.txt \(read-only`)
			s.has("$WS/a.txt", "a\n")
		})
	}
}

func TestGeminisPlanModeHasNoShell(t *testing.T) {
	if !isolated(t, gemini) {
		return
	}
	for _, scope := range []string{"--user=false", "--user"} {
		s := newSession(t, gemini)
		s.model.marker = "grep_search" // as the shell tool is not offered
		s.withArgs("--approval-mode", "plan")
		s.cordon("init", "gemini", "--yes", scope)
		s.start()
		s.expect(s.shell("rm a.txt"), "not found|Plan Mode")
		s.has("$WS/a.txt", "a\n")
	}
}

func TestThePersonsRulesHold(t *testing.T) {
	const geminiRule = "[[rule]]\ntoolName = 'run_shell_command'\npriority = 10\n"
	for _, c := range []struct {
		agent
		path, rules string
	}{
		{claude, "$HOME/.claude/settings.json", `{"permissions": {"deny": ["Bash(git reset:*)"], "ask": ["Bash(touch *)"]}}`},
		{codex, "$HOME/.codex/rules/default.rules", "prefix_rule(['git', 'reset'], 'forbidden')\nprefix_rule(['touch'], 'prompt')"},
		{gemini, "$HOME/.gemini/policies/mine.toml", geminiRule + "commandPrefix = 'git reset'\ndecision = 'deny'\n" +
			geminiRule + "commandPrefix = 'touch'\ndecision = 'ask_user'"},
		{opencode, "$WS/opencode.json", `{"agent": {"build": {"permission": {"bash": {"git reset *": "deny", "touch *": "ask"}}}}}`},
	} {
		t.Run(c.name, func(t *testing.T) {
			if !isolated(t, c.agent) {
				return
			}
			s := newSession(t, c.agent)
			s.Write(c.path, c.rules)
			s.Write("$WS/a.txt", "edited\n")
			s.cordon("init", c.name, "--yes")
			s.start()
			s.confined()
			s.expect(s.shell("true && git reset --hard"), "denies this command")
			s.has("$WS/a.txt", "edited\n")

			const asked = "touch asked && echo x >asked"
			s.send(asked, nil)
			if c.name == "claude" { // with no terminal, it takes its question for a no
				s.expect(s.result(), "approval|asks before")
				s.has("$WS/asked", "")
				return
			}
			s.cordon("deny", s.request())
			s.result()
			s.has("$WS/asked", "")
			s.send(asked, nil)
			s.cordon("approve", s.request())
			s.result()
			s.has("$WS/asked", "x\n")
		})
	}
}

func TestClaudeAppliesRulesThatTheHookDoesNot(t *testing.T) {
	if !isolated(t, claude) {
		return
	}
	s := newSession(t, claude)
	s.withArgs("--disallowedTools=Bash(rm *)")
	s.Write("$WS/.claude/settings.json", `{"permissions": {"deny": ["Read(./a.txt)", "Edit(./b.txt)"]}}`)
	s.cordon("init", "claude", "--yes")
	s.start()
	s.confined()
	for _, command := range []string{"true && rm made", "cat a.txt", "echo x >b.txt"} {
		s.expect(s.shell(command), "has been denied")
	}
	s.has("$WS/made", "42\n")
	s.has("$WS/b.txt", "")
}

func TestGeminisRulesOnItsCommandLineHold(t *testing.T) {
	if !isolated(t, gemini) {
		return
	}
	s := newSession(t, gemini)
	s.Write("$OUT/p.toml", "[[rule]]\ntoolName = 'run_shell_command'\npriority = 1\ncommandPrefix = 'rm'\ndecision = 'deny'")
	s.withArgs("--yolo", "--policy", s.Out+"/p.toml")
	s.cordon("init", "gemini", "--yes")
	s.start()
	s.confined()
	s.expect(s.shell("rm a.txt"), "denies this command")
}

func TestASkillRunsNoCommandPastTheHook(t *testing.T) {
	if !isolated(t, claude) {
		return
	}
	for _, c := range []struct {
		inits [][]string
		want  string
	}{
		{[][]string{{"--yes"}}, ""},
		{[][]string{{"--yes", "--user"}}, ""}, // which the project cannot turn on again
		{[][]string{{"--yes"}, {"--yes", "--undo"}}, "a\n"},
	} {
		s := newSession(t, claude)
		s.withArgs("--allowedTools=Skill,Bash")
		s.Write("$WS/.claude/settings.json", `{"disableSkillShellExecution": false}`)
		s.Write("$WS/.claude/skills/demo/SKILL.md", "---\nname: demo\ndescription: a test\n---\n!`cp a.txt "+s.Out+"/ran`\n")
		for _, flags := range c.inits {
			s.cordon(append([]string{"init", "claude"}, flags...)...)
		}
		s.start()
		s.model.calls <- toolCall{tool: "Skill", input: object{"skill": "demo"}}
		s.expect(s.result(), "Launching skill")
		s.has("$OUT/ran", c.want)
	}
}
