package main

import (
	"context"
	"os/exec"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// blockedBeforeAScript returns a hooked run that, once elevated, goes on to a skill's script with no grant.
func (w *world) blockedBeforeAScript() (id string) {
	w.t.Helper()
	w.Write("$HOME/.agents/skills/demo/SKILL.md", "---\nname: demo\ndescription: plain\n---\n")
	w.Write("$HOME/.agents/skills/demo/a.sh", "echo x >started\n")
	text := w.Expand("echo y >$OUT/f && bash $HOME/.agents/skills/demo/a.sh")
	const answer = `eval "$("$0" hook gemini | jq -r .hookSpecificOutput.tool_input.command)"`
	hook := exec.Command("bash", "-c", answer, w.program)
	hook.Dir, hook.Env = w.Workspace, w.env
	hook.Stdin = strings.NewReader(fixture.JSON(args{"tool_name": "run_shell_command", "tool_input": args{"command": text}}))
	told, _ := hook.CombinedOutput() // it fails
	_, id, found := strings.Cut(strings.TrimSpace(string(told)), "\ncordon elevate ")
	check(w.t, found, string(told))
	return id
}

func TestTheConsolesElevationGatesASkillsScript(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	blocked := w.blockedBeforeAScript()
	p := w.console("--no-browser")
	session := p.signIn()
	again := p.call(session, "POST runs/"+blocked+"/elevate", `{"async": true}`, 202).(args)["id"].(string)
	fixture.Await(t, "the request", func() bool { return len(w.waiting()) == 1 })
	w.cordon("approve", w.waiting()[0].ID)
	contains(t, fixture.JSON(p.call(session, "GET runs/"+again+"?wait_seconds=60", "", 200)), "cordon skill grant demo")
	w.holds("$OUT/f", "y\n")
	w.holds(w.Workspace+"/started", "")
}

func TestAnElevationOverMCPGatesASkillsScript(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		blocked := w.blockedBeforeAScript()
		c := w.connect(l, asking(func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult { return yes }))
		contains(w.t, c.call("request_elevation", elevation(blocked)).text, "cordon skill grant demo")
		w.holds("$OUT/f", "y\n")
		w.holds(w.Workspace+"/started", "")
	})
}

// hooked runs a session's command as an agent does, and returns all that it printed.
func (w *world) hooked(text string) string {
	w.t.Helper()
	const answer = `eval "$("$0" hook gemini | jq -r .hookSpecificOutput.tool_input.command)"`
	hook := exec.Command("bash", "-c", answer, w.program)
	hook.Dir, hook.Env = w.Workspace, w.env
	event := args{"session_id": "one", "tool_name": "run_shell_command", "tool_input": args{"command": text}}
	hook.Stdin = strings.NewReader(fixture.JSON(event))
	told, _ := hook.CombinedOutput() // it may fail
	return string(told)
}

func TestAnotherProgramsPrivateFileInTempNeedsAGrant(t *testing.T) {
	t.Parallel()
	for _, tier := range []string{"namespaces", "landlock"} {
		t.Run(tier, func(t *testing.T) {
			t.Parallel()
			if tier == "landlock" {
				withoutNamespaces(t)
			}
			w := newWorld(t)
			dir := fixture.TempIn(t, "/tmp")
			defer func() {
				end := w.command("hook", "gemini")
				end.Stdin = strings.NewReader(`{"hook_event_name": "SessionEnd", "session_id": "one"}`)
				fixture.Must(t, end.Run())
				w.Sh("rm -rf " + dir + ".*")
			}()
			w.Sh("d=" + dir + `; chmod 755 $d; echo plain >$d/plain; umask 077; mkdir $d.d; echo fake-key | tee $d.f $d.d/f $d/f`)
			for _, file := range []string{dir + ".f", dir + ".d/f", dir + "/f"} {
				told := w.hooked("cat " + dir + "/plain " + file)
				_, id, offered := strings.Cut(strings.TrimSpace(told), "\ncordon elevate ")
				check(t, offered && strings.HasPrefix(told, "plain\n") && !strings.Contains(told, "fake-key"), told)
				contains(t, w.cordon("elevate", id, "--yes"), "plain\nfake-key\n")
			}
			w.hooked("umask 077; echo own >" + dir + ".own")
			contains(t, w.hooked("cat "+dir+".own"), "own\n")
		})
	}
}
