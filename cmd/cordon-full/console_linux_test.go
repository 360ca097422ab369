package main

import (
	"encoding/json"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A personal is `cordon console`, as its output describes it.
type personal struct {
	*world
	process         *exec.Cmd
	URL, Link, File string
}

func (w *world) console(flags ...string) *personal {
	w.t.Helper()
	p := &personal{world: w, process: w.command(append([]string{"console", "--json"}, flags...)...)}
	out, err := p.process.StdoutPipe()
	fixture.Must(w.t, err)
	fixture.Must(w.t, p.process.Start())
	w.t.Cleanup(func() { _, _ = p.process.Process.Kill(), p.process.Wait() })
	fixture.Must(w.t, json.NewDecoder(out).Decode(p))
	return p
}

func (p *personal) secret() string {
	_, secret, _ := strings.Cut(p.Link, "/#link=")
	return secret
}

func (p *personal) call(authorization, route, body string, status int) (answer any) {
	p.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, _ := http.NewRequestWithContext(p.t.Context(), method, p.URL+"/v1/"+path, strings.NewReader(body))
	request.Header.Set("Authorization", authorization)
	request.Close = true
	response, err := http.DefaultClient.Do(request)
	fixture.Must(p.t, err)
	defer response.Body.Close()
	_ = json.NewDecoder(response.Body).Decode(&answer) // some have no body
	if response.StatusCode != status {
		p.t.Fatalf("%s gave %d %v, and not %d", route, response.StatusCode, answer, status)
	}
	return answer
}

func (p *personal) signIn() string {
	p.t.Helper()
	return "Session " + p.call("Bearer "+p.secret(), "POST session", "", 201).(args)["session"].(string)
}

func TestTheConsolesLinkIsOutOfACommandsReach(t *testing.T) {
	w := newWorld(t)
	w.Write("$HOME/browser", "#!/bin/sh\necho \"$@\" > \"$HOME/opened\"")
	fixture.Must(t, os.Chmod(w.Expand("$HOME/browser"), 0o755))
	w.env = append(w.env, w.Expand("BROWSER=$HOME/browser"))
	p := w.console()
	fixture.Await(t, "the browser", func() bool { return w.read("$HOME/opened") == p.File+"\n" })
	contains(t, w.read(p.File), p.Link)
	info, err := os.Stat(p.File)
	check(t, err == nil && info.Mode() == 0o600, info)

	script := "cat " + p.File + "; curl -s --noproxy '' " + p.URL + "/v1/runs"
	result := printed[cordon.Result](w, "run", "--allow-host", strings.TrimPrefix(p.URL, "http://"), "-c", script)
	contains(t, result.Stdout, "the link or the session is unknown")
	check(t, result.Restricted && !strings.Contains(result.Stdout, p.secret()), result)

	p.call("Bearer "+p.secret(), "GET runs", "", 401)
	p.call("Session "+p.secret(), "GET runs", "", 401)
	session := p.signIn()
	p.call("Bearer "+p.secret(), "POST session", "", 401)
	fixture.Await(t, "the file is removed", func() bool { return w.read(p.File) == "" })
	p.call(session, "GET runs", "", 200)
	p.call(session, "POST runs", `{"command": "true"}`, 405)
	for _, route := range []string{"PUT files/a", "POST sandboxes", "POST skills/a/runs", "POST tokens", "PUT secrets/A", "DELETE workspaces/a"} {
		p.call(session, route, "", 404)
	}
	fixture.Must(t, p.process.Process.Signal(os.Interrupt))
	fixture.Must(t, p.process.Wait())
}

func TestTheConsolesLinkIsNotWrittenToAFile(t *testing.T) {
	w := newWorld(t)
	log, err := os.Create(w.Workspace + "/nohup.out")
	fixture.Must(t, err)
	defer log.Close()
	process := w.command("console", "--no-browser")
	process.Stdout = log
	fixture.Must(t, process.Start())
	t.Cleanup(func() { _, _ = process.Process.Kill(), process.Wait() })
	fixture.Await(t, "the output", func() bool { return strings.HasSuffix(w.read(log.Name()), ".html\n") })
	check(t, !strings.Contains(w.read(log.Name()), "#link="), w.read(log.Name()))
}

func TestTheConsoleElevatesAndUndoesThePersonsRuns(t *testing.T) {
	w := newWorld(t)
	blocked := printed[cordon.Result](w, "run", "-c", w.Expand("echo x >> log; echo y > $OUT/f")).ID
	p := w.console("--no-browser")
	session := p.signIn()
	check(t, fixture.JSON(p.call(session, "GET workspaces", "", 200)) == fixture.JSON([]string{w.Workspace}), w.Workspace)

	p.call(session, "POST runs/"+blocked+"/elevate", `{"stdin": "any command"}`, 400)
	again := p.call(session, "POST runs/"+blocked+"/elevate", `{"async": true}`, 202).(args)["id"].(string)
	fixture.Await(t, "the request", func() bool { return len(w.waiting()) == 1 })
	w.holds("$OUT/f", "")
	p.call(session, "POST approvals/"+w.waiting()[0].ID+"/approve", "", 200)
	repeated := p.call(session, "GET runs/"+again+"?wait_seconds=60", "", 200)
	check(t, repeated.(args)["exit_code"] == 0.0, repeated)
	w.holds("$OUT/f", "y\n")
	w.holds(w.Workspace+"/log", "x\n")

	w.configure("[files]\nprotect = [\"log\"]")
	contains(t, fixture.JSON(p.call(session, "POST runs/"+again+"/undo", "", 403)), "cordon policy check")
	w.configure("")
	p.call(session, "POST runs/"+again+"/undo", "", 200)
	w.holds(w.Workspace+"/log", "")
	contains(t, w.cordon("show", again), "(console)")
}
