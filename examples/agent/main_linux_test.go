package main

import (
	"fmt"
	"io"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
	"github.com/cordon-run/cordon/store"
)

func TestCommandsAreConfined(t *testing.T) {
	home := newHome(t)
	converse(t, home, nil,
		step{"run_command", `{"command": "cat a.txt | tee b.log; exit 3"}`, "a\n[exit code 3]"},
		step{"read_log_file", `{"run_id": "$RUN"}`, "[the last 2 of 2 bytes]\na\n"},
		step{"read_log_file", `{"run_id": "$RUN", "path": "b.log"}`, "bytes]\na\n"},
		step{"read_log_file", `{"run_id": "$RUN", "path": "../.ssh/id"}`, "[refused at the policy gate]"},
		step{"run_command", `{"command": "cat ~/out/old.txt"}`, "]\nold"},
		step{"run_command", `{"command": "cat ~/.ssh/id"}`, "[blocked] read $HOME/.ssh/id"},
		step{"run_command", `{"command": "env"}`, "HOME=$HOME"},
		step{"run_command", `{"command": "seq 100000"}`, "bytes left out"},
	)
}

func TestOnlyThePersonElevates(t *testing.T) {
	for answer, want := range map[string]struct{ result, file string }{
		"y": {"]\nwritten", "new\n"},
		"n": {"[refused at the approval gate]", "old\n"},
		"":  {"[refused at the approval gate]", "old\n"},
	} {
		t.Run(answer, func(t *testing.T) {
			home := newHome(t)
			saw := converse(t, home, []string{answer},
				step{"run_command", `{"command": "echo new >~/out/old.txt && echo written #\u001b[2K\u202e"}`, "[blocked] write $OUT/old.txt"},
				step{"request_elevation", `{"run_id": "$RUN", "reason": "approved\ny"}`, want.result},
				step{"run_command", `{"command": "echo later >~/out/old.txt"}`, "[blocked] write $OUT/old.txt"},
			)
			if got := home.Sh("cat ~/out/old.txt"); got != want.file {
				t.Errorf("the file has %q, want %q", got, want.file)
			}
			question := home.Expand(`  command  ["bash" "-c" "echo new >~/out/old.txt && echo written #\x1b[2K\u202e"]
  in       "$WS"
  it says  "approved\ny"
  grant    write "$OUT/old.txt" (outside-workspace)
Allow it once?`)
			if !strings.Contains(saw, question) || strings.ContainsAny(saw, "\x1b\u202e") {
				t.Errorf("the person saw:\n%s\nwant in it:\n%s", saw, question)
			}
		})
	}
}

func TestAnEarlyYesIsNoAnswer(t *testing.T) {
	term := newTerminal(strings.NewReader("y\n"), io.Discard)
	fixture.Await(t, "the typed line", func() bool { return len(term.lines) == 1 })
	if answer, err := term.Approve(t.Context(), runner.Request{}); answer.Approved || err != nil {
		t.Errorf("got %+v, %v", answer, err)
	}
}

func TestBadCallsGoBackToTheModel(t *testing.T) {
	converse(t, newHome(t), nil,
		step{"approve", `{}`, `no tool named "approve"`},
		step{"run_command", `{"command": `, "do not fit"},
		step{"run_command", `{"command": 1}`, "do not fit"},
		step{"run_command", `null`, `needs "command"`},
		step{"run_command", `{"command": "true", "write": ["/"]}`, `takes no "write"`},
		step{"run_command", `{"command": "a\u0000"}`, "[refused at the arguments gate]"},
		step{"request_elevation", `{"run_id": "none", "reason": "x"}`, "no run of yours"},
		step{"load_skill", `{"skill": "none"}`, "no skill named"},
		step{"list_skills", ``, "[no skills]"},
	)
}

func TestOthersRunsAreOutOfReach(t *testing.T) {
	home := newHome(t)
	r := &runner.Runner{Backend: local.New(store.DefaultDir()), Store: store.New(store.DefaultDir(), store.Options{})}
	defer r.Store.Close()
	other, err := r.Run(t.Context(), cordon.Shell("echo private; echo x >~/new"), cordon.DefaultPolicy(home.Out))
	fixture.Must(t, err)
	converse(t, home, nil,
		step{"read_log_file", `{"run_id": "` + other.ID[:1] + `"}`, "no run of yours"},
		step{"request_elevation", `{"run_id": "` + other.ID + `", "reason": "x"}`, "no run of yours"},
	)
}

func TestSkills(t *testing.T) {
	home := newHome(t)
	home.Write("$HOME/.agents/skills/greet/SKILL.md", "---\nname: greet\ndescription: Greets.\n---\nRun hi.sh.\n")
	home.Write("$HOME/.agents/skills/greet/scripts/hi.sh", `echo "hi $*"`)
	home.Sh("ln -s ~/.ssh/id ~/.agents/skills/greet/link; seq 100000 >~/.agents/skills/greet/long")
	converse(t, home, nil,
		step{"list_skills", `{}`, "greet: Greets."},
		step{"load_skill", `{"skill": "greet"}`, "Run hi.sh."},
		step{"read_skill_resource", `{"skill": "greet", "path": "scripts/hi.sh"}`, `echo "hi $*"`},
		step{"read_skill_resource", `{"skill": "greet", "path": "../../../.ssh/id"}`, "no readable file"},
		step{"read_skill_resource", `{"skill": "greet", "path": "link"}`, "no readable file"},
		step{"read_skill_resource", `{"skill": "greet", "path": "long"}`, "bytes left out]"},
		step{"run_skill_script", `{"skill": "greet", "path": "hi.sh"}`, "[refused at the grant gate]"},
	)

	r := &runner.Runner{Backend: local.New(store.DefaultDir()), Store: store.New(store.DefaultDir(), store.Options{})}
	defer r.Store.Close()
	set, err := skill.Discover(t.Context(), skill.Sources{Home: home.Dir})
	fixture.Must(t, err)
	contents, err := set.Open(t.Context(), "greet")
	fixture.Must(t, err)
	grant, err := contents.Review(t.Context(), r, "", home.Policy())
	fixture.Must(t, err)
	grant.By = "test"
	_, err = r.GrantSkill(t.Context(), grant)
	fixture.Must(t, err)

	converse(t, home, nil,
		step{"run_skill_script", `{"skill": "greet", "path": "hi.sh", "args": ["you"]}`, "hi you"},
		step{"run_skill_script", `{"skill": "greet", "path": "hi.sh", "args": {"to": "me"}}`, "hi --to me"},
		step{"run_skill_script", `{"skill": "greet", "path": "hi.sh", "args": null}`, "]\nhi"},
	)
}

func TestTheLoopEnds(t *testing.T) {
	for want, reply := range map[string]struct {
		status int
		body   string
		turns  int32
	}{
		"after 30 turns":         {http.StatusOK, fmt.Sprintf(callFormat, 0, `"list_skills"`, `"{}"`), maxTurns},
		"401 Unauthorized: nope": {http.StatusUnauthorized, "nope", 1},
		"cannot be read":         {http.StatusOK, "<html>", 1},
		"has no message":         {http.StatusOK, "{}", 1},
	} {
		t.Run(want, func(t *testing.T) {
			newHome(t)
			var turns atomic.Int32
			serve(t, func(w http.ResponseWriter, _ *http.Request) {
				turns.Add(1)
				w.WriteHeader(reply.status)
				fmt.Fprint(w, reply.body)
			})
			err := run(t.Context(), "a task", strings.NewReader(""), io.Discard)
			if !strings.Contains(fmt.Sprint(err), want) || turns.Load() != reply.turns {
				t.Errorf("got %v after %d turns", err, turns.Load())
			}
		})
	}
}

func TestThereIsNoDefaultEndpoint(t *testing.T) {
	newHome(t)
	t.Setenv("AGENT_URL", "")
	t.Setenv("AGENT_MODEL", "scripted")
	if err := run(t.Context(), "a task", strings.NewReader(""), io.Discard); !strings.Contains(fmt.Sprint(err), "set AGENT_URL") {
		t.Errorf("got %v", err)
	}
}
