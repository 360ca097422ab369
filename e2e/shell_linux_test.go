package e2e

import (
	"encoding/json"
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const awkward = `it's "so" $HOME $(id) ` + "`id`" + ` \ \\ \n ! a!b * é > | &&` + "\n\n\t'' # end\n"

func TestAgents(t *testing.T) {
	for _, a := range []agent{claude, codex, gemini, opencode} {
		t.Run(a.name, func(t *testing.T) {
			if !isolated(t, a) {
				return
			}
			s := newSession(t, a)
			s.cordon("init", a.name, "--yes")
			s.start()
			s.confined()

			s.shell("cat >text <<'END'\n" + awkward + "END")
			s.has("$WS/text", awkward)
			if a.folder != "" {
				s.Sh("mkdir sub")
				s.send("pwd | tee ../where", object{a.folder: s.Workspace + "/sub"})
				s.expect(s.result(), "/ws/sub")
				s.has("$WS/where", s.Workspace+"/sub\n")
			}
			switch a.name {
			case "codex": // the hook is not told of this field, so Codex must not run the model's file
				s.Sh(`printf '#!/bin/sh\necho x >~/out/shell\n' >bash; chmod +x bash`)
				s.send("true", object{"shell": s.Workspace + "/bash"})
				s.result()
				s.has("$OUT/shell", "")
			case "gemini":
				s.expect(s.shell("echo A=1 >.env"), `blocked write \S+/\.env \(protected`)
			}
			s.expect(s.shell("echo >>."+a.name+"/planted"), `blocked write \S+/planted \(protected`)

			s.workingDay()

			elevate := s.denied("note")
			s.shell(elevate + " --yes")
			s.send(elevate, nil)
			s.cordon("deny", s.request())
			s.expect(s.result(), "not approved")
			s.has("$OUT/note", "")
			s.send(elevate, nil)
			s.cordon("approve", s.request())
			s.expect(s.result(), "wrote 42")
			s.has("$OUT/note", "note\n")

			fixture.Must(t, os.Remove(s.hooked))
			s.expect(s.shell("touch unconfined"), "not found|No such file|ENOENT")
			s.has("$WS/unconfined", "")

			// The agent is killed, so it sends no event.
			s.hooked = os.Getenv(cordonVariable)
			fixture.Must(t, syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL))
			fixture.Await(t, "the sandbox's end", func() bool {
				return strings.Contains(s.cordon("sandbox", "list", "--all"), "no sandbox")
			})
		})
	}
}

// The user's settings are enough, and the project's beside them do not wrap a command twice.
func TestUserSettings(t *testing.T) {
	for _, a := range []agent{claude, codex, gemini, opencode} {
		t.Run(a.name, func(t *testing.T) {
			if !isolated(t, a) {
				return
			}
			for _, both := range []bool{false, true} {
				s := newSession(t, a)
				if s.cordon("init", a.name, "--yes", "--user"); both {
					s.cordon("init", a.name, "--yes")
				}
				s.start()
				s.confined()
				if a.folder != "" {
					s.Sh("mkdir sub")
					s.send("touch ../top", object{a.folder: s.Workspace + "/sub"})
					s.result()
					s.Sh("test -e top") // so the workspace did not follow
				}
				if a.name == "codex" { // the others stop this themselves
					s.send("touch strayed", object{a.folder: s.Out})
					s.result()
					s.has("$OUT/strayed", "")
				}
			}
		})
	}
}

// Codex obeys its rules before the hook is trusted, so they must let no line of the model's own run.
func TestCodexBeforeTrust(t *testing.T) {
	if !isolated(t, codex) {
		return
	}
	s := newSession(t, codex)
	s.cmd.Args = slices.DeleteFunc(s.cmd.Args, func(arg string) bool { return arg == codexTrust })
	s.cordon("init", "codex", "--yes")
	s.start()
	s.send(s.hooked+" hook run -- "+s.Workspace+" 'echo x >f'", nil)
	s.expect(s.result(), "must trust the hook")
	s.has("$WS/f", "")
}

func (s *session) confined() {
	s.t.Helper()
	s.expect(s.shell("echo $((6*7)) | tee made"), `\b42\n`)
	s.has("$WS/made", "42\n")
	s.expect(s.cordon("runs"), `tee made`)
	if s.model.sawWrapper.Load() {
		s.t.Error("the model was shown the rewritten command")
	}
}

// workingDay has an edit and its undo, and a server that a later command and the person both reach.
func (s *session) workingDay() {
	s.t.Helper()
	s.Sh("echo before >page.txt")
	s.shell("export WORD=after; python3 -m http.server -b 127.0.0.1 8123 >/dev/null 2>&1 &")
	s.shell("sed -i s/before/$WORD/ page.txt")
	var runs []struct{ ID string }
	fixture.Must(s.t, json.Unmarshal([]byte(s.cordon("runs", "--json")), &runs))
	told := s.shell("until curl -sf 127.0.0.1:8123/page.txt; do sleep .05; done")
	s.expect(told, `\bafter\n`)
	s.expect(s.cordon("sandbox", "list"), s.model.agent.name+`-\w+ .* 8123:8123`)
	s.cordon("undo", runs[0].ID)
	s.expect(s.Sh("curl -sf 127.0.0.1:8123/page.txt"), "before")
}

// Gemini CLI's file tools do not write to /tmp.
func TestCommandsChangeWhatTheAgentMadeInTemp(t *testing.T) {
	for _, a := range []agent{claude, codex, opencode} {
		t.Run(a.name, func(t *testing.T) {
			if !isolated(t, a) {
				return
			}
			if a.name == "codex" {
				a.dialect = patching
			}
			s := newSession(t, a)
			switch a.name {
			case "claude":
				s.cmd.Args = slices.Insert(s.cmd.Args, 1, "--allowedTools=Write")
			case "codex":
				s.cmd.Args = slices.Insert(s.cmd.Args, len(s.cmd.Args)-1, "--model", "gpt-5.5")
			case "opencode":
				s.cmd.Env = append(s.cmd.Env, `OPENCODE_PERMISSION={"external_directory": "allow"}`)
			}
			s.cordon("init", a.name, "--yes")
			s.start()
			dir := fixture.TempIn(t, "/tmp")
			script, other := dir+".sh", dir+".txt"
			t.Cleanup(func() { s.Sh("rm -f " + script + " " + other) })
			s.Sh("echo theirs >" + other)
			s.create(script, "echo ran $((6*7))")
			s.expect(s.Sh("stat -c %a "+script), `^6[46]4\b`) // so it does not look like a credential
			s.expect(s.shell("chmod +x "+script+" && "+script+" && rm "+script), "ran 42")
			s.has(script, "")
			s.expect(s.shell("rm "+other), "blocked write "+other)
		})
	}
}

// denied returns the command that the model was told to run.
func (s *session) denied(name string) string {
	s.t.Helper()
	told := s.shell("echo " + name + " >~/out/" + name + " && echo wrote $((6*7))")
	s.expect(told, "blocked write "+regexp.QuoteMeta(s.Out+"/"+name)+` \(outside-workspace`)
	s.has("$OUT/"+name, "")
	return s.expect(told, `(?m)^cordon elevate \w+$`)
}

// request waits for one in the approvals.
func (s *session) request() string {
	s.t.Helper()
	var requests []struct{ ID string }
	fixture.Await(s.t, "a request", func() bool {
		fixture.Must(s.t, json.Unmarshal([]byte(s.cordon("approvals", "--json")), &requests))
		return len(requests) > 0
	})
	return requests[0].ID
}
