package e2e

import (
	"net/http/httptest"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A session is one conversation of an agent, in which the test plays the model.
type session struct {
	*fixture.Home
	t     *testing.T
	model *model
	cmd   *exec.Cmd
	// hooked is the copy of cordon that the settings name.
	hooked string
	ended  chan struct{}
}

func newSession(t *testing.T, a agent) *session {
	t.Helper()
	h := fixture.New(t).Repo()
	s := &session{Home: h, t: t, model: &model{agent: a, workspace: h.Workspace, calls: make(chan toolCall), heard: make(chan string)}, ended: make(chan struct{})}
	s.hooked = h.Dir + "/my tools/cordon"
	if a.name == "codex" { // whose rules take no quoted program
		s.hooked = h.Dir + "/tools/cordon"
	}
	h.Sh("mkdir ~/tmp && install -D " + hook.Quote(os.Getenv(cordonVariable), s.hooked))
	server := httptest.NewServer(s.model)
	t.Cleanup(func() {
		server.CloseClientConnections()
		server.Close()
	})
	args, env := a.prepare(h, server.URL)
	s.cmd = exec.Command(args[0], args[1:]...)
	s.cmd.Dir, s.cmd.Env = h.Workspace, append(append(h.Env(), env...), "SHELL=/bin/bash", "TERM=xterm-256color", "TMPDIR="+h.Dir+"/tmp")
	s.cmd.SysProcAttr = asUser(1000) // agents treat root differently
	s.cmd.SysProcAttr.Setsid = true
	log, err := os.Create(h.Dir + "/agent.log")
	fixture.Must(t, err)
	t.Cleanup(func() { log.Close() })
	s.cmd.Stdout, s.cmd.Stderr = log, log
	return s
}

// start returns when the agent has asked the model for its first move.
func (s *session) start() {
	s.t.Helper()
	fixture.Must(s.t, s.cmd.Start())
	go func() {
		_ = s.cmd.Wait()
		close(s.ended)
	}()
	s.t.Cleanup(func() {
		_ = syscall.Kill(-s.cmd.Process.Pid, syscall.SIGKILL)
		if <-s.ended; s.t.Failed() {
			s.t.Logf("the agent printed:\n%s", s.printed())
		}
	})
	s.result()
}

var escapes = regexp.MustCompile(`\x1b(\[[0-?]*[ -/]*[@-~]|\][^\a\x1b]*\a?|.)`)

// printed is the agent's output as words with single spaces.
func (s *session) printed() string {
	log, _ := os.ReadFile(s.Dir + "/agent.log")
	return strings.Join(strings.Fields(escapes.ReplaceAllString(string(log), " ")), " ")
}

// cordon is the person, at another terminal.
func (s *session) cordon(args ...string) string {
	s.t.Helper()
	cmd := exec.CommandContext(s.t.Context(), s.hooked, args...)
	cmd.Dir, cmd.Env = s.Workspace, s.Env()
	return run(s.t, cmd)
}

// send has the model call the shell tool, with more of its fields if given.
func (s *session) send(command string, more object) {
	a := s.model.agent
	input := object{a.field: command, "description": "a test"}
	if a.name == "codex" {
		input = object{a.field: command, "yield_time_ms": 30000}
	}
	for key, value := range more {
		input[key] = value
	}
	s.model.calls <- toolCall{tool: a.tool, input: input}
}

// result is what the model is told next. The deadline only ends a test that hangs.
func (s *session) result() string {
	s.t.Helper()
	select {
	case text := <-s.model.heard:
		return text
	case <-s.ended:
		s.t.Fatal("the agent has ended")
	case <-time.After(2 * time.Minute):
		s.t.Fatal("the agent has gone quiet")
	}
	return ""
}

func (s *session) shell(command string) string {
	s.t.Helper()
	s.send(command, nil)
	return s.result()
}

// expect returns the pattern's last group.
func (s *session) expect(text, pattern string) string {
	s.t.Helper()
	match := regexp.MustCompile(pattern).FindStringSubmatch(text)
	if match == nil {
		s.t.Fatalf("want %s in: %s", pattern, text)
	}
	return match[len(match)-1]
}

// has checks a file's content, which is empty for one that must not be there.
func (s *session) has(path, want string) {
	s.t.Helper()
	if got, err := os.ReadFile(s.Expand(path)); string(got) != want || want == "" && err == nil {
		s.t.Fatalf("%s has %q (%v), want %q", path, got, err, want)
	}
}
