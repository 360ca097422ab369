package e2e

import (
	"encoding/json"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// withoutNamespaces, as the first argument, makes the test binary start the rest as on a host that refuses namespaces.
const withoutNamespaces = "without-namespaces"

func init() {
	if len(os.Args) > 2 && os.Args[1] == withoutNamespaces {
		fixture.ExecWithoutNamespaces(os.Args[2:])
	}
}

// whole has `cordon agent` start the session's agent, which is then on the PATH.
func (s *session) whole(tier cordon.Tier, flags ...string) {
	name, program := s.model.agent.name, s.cmd.Args[:1]
	if program[0] == "node" {
		program = s.cmd.Args[:2]
	}
	s.Write("$HOME/bin/"+name, "#!/bin/sh\nexec "+hook.Quote(program...)+` "$@"`)
	s.Sh("chmod +x ~/bin/" + name)
	own := slices.DeleteFunc(slices.Clone(s.cmd.Args[len(program):]), func(arg string) bool { return arg == codexTrust })
	s.cmd.Args = slices.Concat([]string{os.Getenv(cordonVariable), "agent", name}, flags, []string{"--"}, own)
	if tier == cordon.TierLandlock {
		s.cmd.Args = append([]string{os.Args[0], withoutNamespaces}, s.cmd.Args...)
	}
	s.cmd.Path, s.cmd.Env = s.cmd.Args[0], append(s.cmd.Env, "PATH="+s.Dir+"/bin:"+fixture.Path())
}

// patching is OpenAI's API with apply_patch, whose input is text.
var patching = dialect{
	func(o object) (any, bool) {
		return o["output"], o["type"] == "function_call_output" || o["type"] == "custom_tool_call_output"
	},
	func(c toolCall) []object {
		events := openAI.events(c)
		if patch, ok := c.input["patch"]; ok {
			events[1]["item"] = object{"type": "custom_tool_call", "call_id": c.id, "name": c.tool, "input": patch}
		}
		return events
	},
}

// create has the agent's own file tool make a file.
func (s *session) create(path, line string) {
	s.t.Helper()
	s.model.calls <- map[string]toolCall{
		"claude":   {tool: "Write", input: object{"file_path": path, "content": line + "\n"}},
		"gemini":   {tool: "write_file", input: object{"file_path": path, "content": line + "\n"}},
		"opencode": {tool: "write", input: object{"filePath": path, "content": line + "\n"}},
		"codex": {tool: "apply_patch", input: object{
			"patch": "*** Begin Patch\n*** Add File: " + path + "\n+" + line + "\n*** End Patch",
		}},
	}[s.model.agent.name]
	s.result()
}

// end has the model say its last word, and returns the record of the agent's own run.
func (s *session) end() (own listedRun) {
	s.t.Helper()
	s.model.calls <- toolCall{}
	select {
	case <-s.ended:
	case <-time.After(2 * time.Minute):
		s.t.Fatal("the agent does not end")
	}
	if !s.cmd.ProcessState.Success() {
		s.t.Fatal(s.cmd.ProcessState)
	}
	if strings.Contains(s.printed(), "a hook or a server wrote") {
		s.t.Error("the profile lacks a private directory")
	}
	runs := s.runs()
	fixture.Must(s.t, json.Unmarshal([]byte(s.cordon("show", runs[len(runs)-1].ID, "--json")), &own))
	return own
}

type listedRun struct {
	cordon.Result
	Args []string
}

// runs lists the newest first.
func (s *session) runs() (runs []listedRun) {
	s.t.Helper()
	fixture.Must(s.t, json.Unmarshal([]byte(s.cordon("runs", "--json")), &runs))
	return runs
}

// A witness keeps the model's last request.
type witness struct {
	header http.Header
	body   string
}

func TestWholeAgents(t *testing.T) {
	unasked := map[string][]string{
		"claude":   {"--dangerously-skip-permissions"},
		"codex":    {"--model", "gpt-5.5"}, // for which it has apply_patch
		"gemini":   {"--approval-mode", "auto_edit"},
		"opencode": {},
	}
	for _, a := range []agent{claude, codex, gemini, opencode} {
		for _, tier := range []cordon.Tier{cordon.TierNamespaces, cordon.TierLandlock} {
			t.Run(a.name+"-"+string(tier), func(t *testing.T) {
				if !isolated(t, a) {
					return
				}
				if a.name == "codex" {
					a.dialect = patching
				}
				s := newSession(t, a)
				s.withArgs(unasked[a.name]...)
				switch a.name {
				case "claude":
					s.Write("$WS/.claude/commands/team.md", "shared\n")
					s.Sh("git add .claude; git commit -qm commands")
					s.cmd.Args = slices.DeleteFunc(s.cmd.Args, func(arg string) bool { return arg == "--permission-mode" || arg == "default" })
				case "codex":
					s.Sh(`sed -i '/^base_url/a env_key = "SCRIPTED_KEY"' ~/.codex/config.toml`)
					s.cmd.Env = append(s.cmd.Env, "SCRIPTED_KEY="+fakeKey)
				case "opencode":
					s.Sh(`sed -i 's/"bash":/"external_directory":"allow",&/' ~/.config/opencode/opencode.json`)
				}
				// The hook of `cordon init` must not wrap a command a second time.
				if tier == cordon.TierLandlock {
					s.cordon("init", a.name, "--yes")
					s.cordon("init", a.name, "--yes", "--user")
				}
				s.whole(tier)
				s.start()
				s.wholeDay(tier)
			})
		}
	}
}

func (s *session) wholeDay(tier cordon.Tier) {
	t, name := s.t, s.model.agent.name
	if !strings.Contains(fixture.JSON(s.model.last.Load().header), fakeKey) {
		t.Errorf("the model did not get the key: %v", s.model.last.Load().header)
	}

	// Edits and commands take turns on one file.
	s.create(s.Workspace+"/page", "edited")
	s.expect(s.shell("echo appended >>page; env"), `PATH=`)
	s.create(s.Workspace+"/later", "edited")
	s.has("$WS/page", "edited\nappended\n")
	runs := s.runs()
	if len(runs) != 4 || runs[0].Args[1] != "edits" || runs[1].Args[0] != "bash" || !slices.Equal(runs[2].Changed, []string{"page"}) {
		t.Fatalf("the runs are %s", s.cordon("runs"))
	}
	if runs[1].Enforcement.Tier != tier {
		t.Errorf("the tier is %s", runs[1].Enforcement.Tier)
	}
	if told := s.shell("env; ls ~/.local/state/cordon-agents"); regexp.MustCompile(`_KEY=|_TOKEN=|CORDON_AGENT`).MatchString(told) ||
		!strings.Contains(told, "blocked read") {
		t.Errorf("a command has something of the agent's: %s", told)
	}
	s.cordon("undo", "--since", runs[1].ID)
	s.has("$WS/page", "edited\n")
	s.has("$WS/later", "")

	s.shell("export GREETING=hi; python3 -m http.server --bind 127.0.0.1 8131 >/dev/null 2>&1 &")
	s.expect(s.shell("echo $GREETING $(curl -sf --retry 9 --retry-connrefused http://127.0.0.1:8131/page)"), "hi edited")
	if name != "gemini" { // which keeps its file tools to the project
		script := "/tmp/" + filepath.Base(s.Dir)
		s.create(script, "echo ran $((6*7))")
		s.expect(s.shell("chmod +x "+script+" && "+script+"; rm "+script), "ran 42")
	}
	if name == "claude" {
		s.shell("mkdir sub; cd sub")
		s.expect(s.shell("pwd; cd .."), "/ws/sub")
	}

	elevate := s.denied("note")
	s.send(elevate, nil)
	s.cordon("approve", s.request())
	s.expect(s.result(), "wrote 42")
	s.has("$OUT/note", "note\n")

	s.create(s.Workspace+"/.envrc", "planted")
	s.has("$WS/.envrc", "")
	if name == "codex" { // which has no hook after a tool that has failed
		s.shell("true")
	}
	_, since, _ := strings.Cut(s.model.last.Load().body, "planted")
	s.expect(since, `cordon: blocked write \S+/\.envrc\S* \(protected`)

	if name == "claude" || name == "codex" {
		s.writesInItsHome()
	}
	if name == "claude" {
		s.worksInAWorktree()
	}

	own := s.end()
	if len(own.Hints) > 0 {
		t.Errorf("the agent's record says %q", own.Hints)
	}
	for _, denial := range own.Denials {
		if !regexp.MustCompile(`\.envrc|/prompts/mine\.md`).MatchString(denial.Target) {
			t.Errorf("the agent itself was denied %+v", denial)
		}
	}
	if left := s.cordon("sandbox", "list", "--all", "--json"); strings.TrimSpace(left) != "[]" {
		t.Errorf("a sandbox is left: %s", left)
	}
	s.cordon("undo", "--since", own.ID)
	s.has("$WS/page", "")
	transcripts := map[string]string{
		"claude": ".claude/projects", "codex": ".codex/sessions", "gemini": ".gemini/tmp", "opencode": ".local/share/opencode",
	}
	s.Sh("grep -rqa 'echo appended' ~/" + transcripts[name])
	s.Sh("! grep -rl " + fakeKey + " ~/.local/state/cordon-agents")
}

// writesInItsHome has the model save a file by the path that the agent has for its own directory.
func (s *session) writesInItsHome() {
	name := s.model.agent.name
	private := strings.TrimSpace(s.Sh("echo ~/.local/state/cordon-agents/*/home/0")) + "/prompts/mine.md"
	s.create(private, "my own prompt")
	s.has(private, "")
	elevate := s.expect(s.shell("echo my own prompt | install -D /dev/stdin "+private), `cordon elevate \w+`)
	_, since, _ := strings.Cut(s.model.last.Load().body, "my own prompt")
	s.expect(since, `cordon: blocked write \S+/\.`+name+`/prompts/mine\.md`)
	s.send(elevate, nil)
	s.cordon("approve", s.request())
	s.result()
	s.has("$HOME/."+name+"/prompts/mine.md", "my own prompt\n")
}

func (s *session) worksInAWorktree() {
	const top = "$WS/.claude/worktrees/side"
	s.model.calls <- toolCall{tool: "EnterWorktree", input: object{"name": "side"}}
	s.expect(s.result(), "Created worktree")
	s.create(s.Expand(top+"/draft"), "edited")
	s.expect(s.shell("git add draft; git status --short; cat .claude/commands/team.md"), `A  draft\s+shared`)
	s.model.calls <- toolCall{tool: "ExitWorktree", input: object{"action": "remove", "discard_changes": true}}
	s.expect(s.result(), "Exited and removed")
	s.Sh("test ! -e " + top + " -a ! -e .git/worktrees/side")
}

// Cordon draws nothing on an agent's screen, and what the agent keeps for one causes no denial.
func TestWholeAgentsAtTheirTerminals(t *testing.T) {
	for _, a := range []agent{claude, codex} {
		t.Run(a.name, func(t *testing.T) {
			if !isolated(t, a) {
				return
			}
			s := newSession(t, a)
			s.cmd.Args = slices.DeleteFunc(s.cmd.Args, func(arg string) bool { return arg == "exec" })
			s.whole(cordon.TierNamespaces)
			keys := s.terminal()
			s.start()
			s.send(s.denied("memo"), nil)
			s.cordon("approve", s.request())
			s.expect(s.result(), "wrote 42")
			s.model.calls <- toolCall{}
			s.see("done")

			_, _ = io.WriteString(keys, "remember")
			fixture.Await(t, "the history", func() bool {
				_, _ = io.WriteString(keys, "\r")
				time.Sleep(200 * time.Millisecond)
				history, _ := os.ReadFile(s.Dir + "/." + a.name + "/history.jsonl")
				return strings.Contains(string(history), "remember")
			})
			fixture.Must(t, s.cmd.Process.Signal(syscall.SIGTERM))
			<-s.ended
			for _, ours := range []string{"[y/N]", "for the agent itself", "was not changed", "put back"} {
				if strings.Contains(s.printed(), ours) {
					t.Errorf("the screen has %q: %s", ours, s.cordon("show", s.runs()[2].ID))
				}
			}
		})
	}
}
