package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const (
	serves  = "/usr/bin/python3 -u -m http.server --bind 127.0.0.1 8000"
	fetches = "curl -sS http://127.0.0.1:8000/a.txt"
)

func (c *client) in(sandbox, command string) answer {
	c.t.Helper()
	return c.call("run_command", args{"command": command, "sandbox": sandbox})
}

func (c *client) watch(id, what string, happened func(answer) bool) (a answer) {
	c.t.Helper()
	fixture.Await(c.t, what, func() bool {
		a = c.call("read_background", args{"run_id": id})
		return happened(a)
	})
	return a
}

func (c *client) prints(id, text string) answer {
	c.t.Helper()
	return c.watch(id, text, func(a answer) bool { return strings.Contains(a.Output, text) })
}

func (c *client) ended(id string) answer {
	c.t.Helper()
	return c.watch(id, "the end", func(a answer) bool { return a.Ended != nil })
}

func TestAServerStartedByOneCallAnswersTheNext(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		t := w.t
		c := w.connect(l, nil)
		started := c.call("run_command", args{"command": serves, "background": true})
		check(t, started.Status == "running" && started.Sandbox == "default", started.raw)
		contains(t, started.text, `sandbox "default"`, started.ID)
		check(t, c.prints(started.ID, "Serving").Running, "it ended")
		check(t, c.in("default", fetches).Stdout == "a\n", "in its sandbox")
		check(t, c.in("other", fetches).ExitCode != 0, "in another")
		c.prints(started.ID, "GET /a.txt")

		a := c.call("stop_background", args{"run_id": started.ID})
		check(t, !a.Running && a.Ended.Status == cordon.StatusCanceled && c.in("default", fetches).ExitCode != 0, a.raw)
	})
}

func TestWhatACommandLeavesGoesOnOnlyInASandbox(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, nil)
	check(t, c.run(w.sleeper()+" &").Left == "" && w.sleeping() == 0, "outside")
	left := c.in("dev", "(until [ -e /tmp/go ]; do sleep .02; done; echo late; "+w.sleeper()+") &")
	check(t, left.Left == cordon.LeftRunning, left.raw)
	contains(t, left.text, "background processes go on")
	c.in("dev", "touch /tmp/go")
	c.prints(left.ID, "late")
	w.awaitSleepers(1)
	contains(t, c.call("list_sandboxes", nil).text, "dev", left.ID)
	check(t, !c.call("stop_background", args{"run_id": left.ID}).Running && w.sleeping() == 0, "stopped")

	id := c.call("run_command", args{"command": w.sleeper(), "sandbox": "dev", "background": true}).ID
	w.awaitSleepers(1)
	c.call("stop_sandbox", args{"name": "dev"})
	check(t, w.sleeping() == 0 && c.ended(id).Ended != nil && c.in("dev", "test -e /tmp/go").ExitCode == 1, "after the stop")
	c.refused(cordon.GateArguments, "read_background", args{"run_id": c.run("true").ID})
}

func TestABackgroundRunIsElevatedIntoAnother(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, asking(func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult { return yes }))
	id := c.call("run_command", args{"command": appends + "; echo tried; " + w.sleeper(), "background": true}).ID
	c.prints(id, "tried")
	a := c.watch(id, "the denial", func(a answer) bool { return len(a.Denials) > 0 })
	contains(t, a.text, w.Out+"/f", "stop_background")
	contains(t, c.refused(cordon.GateArguments, "request_elevation", elevation(id)).text, "still running")
	contains(t, c.call("stop_background", args{"run_id": id}).Next, "request_elevation")
	w.holds("$OUT/f", "")

	second := c.call("request_elevation", elevation(id))
	check(t, second.Status == "running" && second.ID != id && c.prints(second.ID, "tried").Running, second.raw)
	check(t, c.in("default", appends).Restricted, "the grant leaked")
	w.holds("$OUT/f", "ran\n")
}

func TestReadingTheBackgroundObeysTheLevel(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, nil)
	running := c.call("run_command", args{"command": "echo printed; " + w.sleeper(), "background": true}).ID
	done := c.call("run_command", args{"command": "echo printed; exit 4", "background": true}).ID
	c.prints(running, "printed")
	check(t, c.ended(done).Ended.ExitCode == 4, "the result")
	w.configure("tools.read_log_file = 'ask'")
	w.cordon("approve", c.refused(cordon.GateApproval, "read_background", args{"run_id": done}).Request)
	contains(t, c.call("read_background", args{"run_id": done}).Output, "printed")
	w.configure("tools.read_log_file = 'blocked'")
	for _, id := range []string{running, done} {
		c.refused(cordon.GateEnabled, "read_background", args{"run_id": id})
		a := c.call("stop_background", args{"run_id": id})
		check(t, !a.Running && !strings.Contains(a.raw+a.text, "printed"), a.raw)
	}
}

func TestAServerUsesOnlyItsOwnSandboxes(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.cordon("sandbox", "start", "dev", "--allow-write", w.Out)
	t.Cleanup(func() { w.cordon("sandbox", "stop", "dev") })
	persons := printed[cordon.Result](w, "run", "--in", "dev", "-c", "echo person >/tmp/who; echo x >~/f; "+w.sleeper()+" &").ID
	one, two := w.connect(usual, nil), w.connect(usual, nil)
	check(t, len(one.call("list_sandboxes", nil).Sandboxes) == 0, "it lists the person's")
	one.refused(cordon.GateArguments, "stop_sandbox", args{"name": "dev"})
	one.refused(cordon.GateArguments, "stop_background", args{"run_id": persons})
	one.refused(cordon.GateArguments, "request_elevation", elevation(persons))
	first := one.in("dev", "cat /tmp/who; echo one >/tmp/who")
	check(t, first.Stdout == "" && two.in("dev", "cat /tmp/who").Stdout == "" && one.in("dev", "cat /tmp/who").Stdout == "one\n", "shared")
	two.refused(cordon.GateArguments, "read_background", args{"run_id": first.ID})

	given := w.connect(usual, nil, "--in", "dev")
	a := given.run("cat /tmp/who; " + appends)
	check(t, a.Stdout == "person\n" && !a.Restricted && given.call("read_background", args{"run_id": persons}).Running, a.raw)
	given.refused(cordon.GatePolicy, "stop_sandbox", args{"name": "dev"})
	given.call("run_command", args{"command": w.sleeper(), "background": true})
	w.awaitSleepers(2)
	_ = given.Close()
	fixture.Must(t, given.server.Wait())
	check(t, w.sleeping() == 1, w.sleeping())
}

func TestSandboxesAndBackgroundRunsAreCapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, nil)
	for i := range 8 {
		c.call("start_sandbox", args{"name": strconv.Itoa(i)})
	}
	c.refused(cordon.GateArguments, "start_sandbox", args{"name": "more"})
	c.call("stop_sandbox", args{"name": "0"})
	sleeps, last := args{"command": w.sleeper(), "sandbox": "more", "background": true}, ""
	for range 16 {
		last = c.call("run_command", sleeps).ID
	}
	c.refused(cordon.GateArguments, "run_command", sleeps)
	c.call("stop_background", args{"run_id": last})
	c.call("run_command", sleeps)
}

func TestOnlyListedPortsArePublished(t *testing.T) {
	t.Parallel()
	c := newWorld(t).connect(usual, nil, "--publish", "0:8000")
	c.refused(cordon.GatePolicy, "start_sandbox", args{"name": "web", "publish": []int{8000, 8001}})
	check(t, len(c.call("start_sandbox", args{"name": "plain"}).Publish) == 0, "unasked")
	c.refused(cordon.GateArguments, "start_sandbox", args{"name": "plain", "publish": []int{8000}})
	port := c.call("start_sandbox", args{"name": "web", "publish": []int{8000}}).Publish[0].Host
	c.prints(c.call("run_command", args{"command": serves, "sandbox": "web", "background": true}).ID, "Serving")
	got, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/a.txt", port))
	fixture.Must(t, err)
	defer got.Body.Close()
	body, _ := io.ReadAll(got.Body)
	check(t, string(body) == "a\n", string(body))
}

func TestABackendWithNoLastingSandboxesSaysSo(t *testing.T) {
	t.Parallel()
	const want = "the virtual backend has no lasting sandboxes"
	w := newWorld(t)
	c := w.connect(usual, nil, "--backend", "virtual")
	contains(t, c.InitializeResult().Instructions, "no lasting sandboxes")
	for _, extra := range []args{{"sandbox": "dev"}, {"background": true}} {
		extra["command"] = "true"
		contains(t, c.refused(cordon.GatePolicy, "run_command", extra).text, want)
	}
	for tool, arguments := range map[string]args{"start_sandbox": {"name": "dev"}, "stop_sandbox": {"name": "dev"}, "list_sandboxes": {}} {
		contains(t, c.refused(cordon.GatePolicy, tool, arguments).text, want)
	}
	out, _ := w.try("mcp", "--backend", "virtual", "--publish", "3000")
	contains(t, out, want)
}
