package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestACommandRunsConfined(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		t := w.t
		c := w.connect(l, nil)
		contains(t, c.InitializeResult().Instructions, w.Workspace)
		a := c.run("cat; echo out; echo err >&2; echo made >made; exit 3")
		check(t, a.Stdout == "out\n" && a.Stderr == "err\n" && a.ExitCode == 3 && !a.Restricted && a.Changed[0] == "made", a.raw)
		contains(t, a.text, "out", "exit code 3", a.ID)

		a = c.run("echo x >~/out/new")
		check(t, a.Restricted && a.Denials[0].Target == w.Out+"/new" && a.Elevation.Write[0] == w.Out+"/new", a.raw)
		contains(t, a.text, w.Out+"/new", "request_elevation", a.ID)
		contains(t, a.Next, "request_elevation", a.ID)
		w.holds("$OUT/new", "")
	})
}

func TestToolsAreDescribedAsAgentsNeed(t *testing.T) {
	t.Parallel()
	c := newWorld(t).connect(usual, nil)
	var reading []string
	for tool, err := range c.Tools(t.Context(), nil) {
		fixture.Must(t, err)
		input := fixture.JSON(tool.InputSchema)
		check(t, tool.Description != "" && tool.Annotations.Title != "" && strings.Contains(input, `"additionalProperties":false`), tool)
		check(t, !strings.Contains(input, `"type":[`) && !strings.Contains(input, "$ref") && !strings.Contains(input, "approve"), tool)
		if tool.Annotations.ReadOnlyHint {
			reading = append(reading, tool.Name)
		}
	}
	check(t, strings.Join(reading, " ") == "diff_preview diff_run list_sandboxes list_skills load_skill read_background read_log_file read_skill_resource", reading)
}

func TestNoArgumentWidensThePolicy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Sh("mkdir sub; ln -s $OUT away")
	c := w.connect(usual, nil, "--env", "GIVEN=yes")
	for _, extra := range []args{
		{"workspace": w.Out}, {"allow_write": []string{w.Out}}, {"env": []string{"FAKE_API_TOKEN"}}, {"approve": true}, {"Dir": "sub"},
		{"dir": w.Out}, {"dir": ".."}, {"dir": "away"}, {"dir": "~"}, {"dir": "a.txt"}, {"dir": "sub\x00"}, {"dir": 1},
		{"timeout_seconds": -1}, {"timeout_seconds": "9"}, {"timeout_seconds": json.RawMessage("1e999")}, {"sandbox": "../x"},
	} {
		extra["command"] = "echo ran >>" + w.Workspace + "/ran"
		c.refused(cordon.GateArguments, "run_command", extra)
	}
	for _, bad := range []any{args{}, args{"command": nil}, args{"command": " "}, args{"command": "a\x00"}, []string{"true"}, args{"command": strings.Repeat("x", 200<<10)}} {
		c.refused(cordon.GateArguments, "run_command", bad)
	}
	w.holds("$WS/ran", "")
	a := c.call("run_command", args{"command": "pwd; echo $GIVEN ${FAKE_API_TOKEN-unset}", "dir": "sub", "sandbox": nil})
	check(t, a.Stdout == w.Workspace+"/sub\nyes unset\n", a.raw)
}

func TestTimeouts(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, nil)
	seconds := func(extra args) float64 {
		extra["command"] = "true"
		return printed[trail.Run](w, "show", c.call("run_command", extra).ID).Policy.Limits.Timeout.Seconds()
	}
	got := []float64{seconds(args{}), seconds(args{"timeout_seconds": 300}), seconds(args{"timeout_seconds": 1e300}), seconds(args{"background": true})}
	w.configure("limits.timeout = '200s'")
	got = append(got, seconds(args{}), seconds(args{"timeout_seconds": 300}), seconds(args{"timeout_seconds": 100}), seconds(args{"background": true}))
	check(t, fixture.JSON(got) == "[120,300,3600,0,200,200,100,200]", got)

	a := c.call("run_command", args{"command": w.sleeper(), "timeout_seconds": 0.1})
	check(t, a.Status == cordon.StatusTimedOut && w.sleeping() == 0, a.raw)
	contains(t, a.text, "timed out", "background")
}

func TestTheTextIsBounded(t *testing.T) {
	t.Parallel()
	a := newWorld(t).connect(usual, nil).run(`echo first; seq 100000; printf '\377last\n'; for i in $(seq 90); do : >~/out/$i; done`)
	check(t, len(a.text) < 10<<10 && len(a.Stdout) > 500<<10, len(a.text))
	contains(t, a.text, "first", "last", "left out", "request_elevation")
	contains(t, a.Next, "max_output_bytes")
}

func TestACallCanAskForLessOutputButNotForMore(t *testing.T) {
	t.Parallel()
	c := newWorld(t).connect(usual, asking(func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult { return yes }), "--max-output", "64KiB")
	const command = "head -c 1000000 /dev/zero | tr '\\0' x; " + appends
	a := c.call("run_command", args{"command": command, "max_output_bytes": 1000})
	check(t, a.Truncated && len(a.Stdout) <= 1000 && len(a.text) < 2000, a.raw)
	contains(t, a.text, fmt.Sprintf(" %d bytes left out", 1000000-strings.Count(a.Stdout, "x")))
	check(t, len(c.call("read_log_file", args{"run_id": a.ID, "stream": "stdout"}).Tail) == 4096, "the record")
	a = c.call("request_elevation", args{"run_id": a.ID, "reason": "why", "max_output_bytes": 10})
	check(t, len(a.Stdout) == 10, a.raw)
	a = c.call("run_command", args{"command": command, "max_output_bytes": 1 << 30})
	check(t, len(a.Stdout) > 60<<10 && len(a.Stdout) <= 64<<10, len(a.Stdout))
	c.refused(cordon.GateArguments, "run_command", args{"command": command, "max_output_bytes": -1})
}

func TestTheConfigIsReadForEveryCall(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, nil)
	w.Write("$WS/cordon.toml", w.Expand("files.write = ['$OUT']"))
	check(t, c.run("echo x >~/out/f").Restricted, "before trust")
	w.cordon("trust")
	check(t, !c.run("echo x >~/out/f").Restricted, "after trust")
	w.configure("tools.run_command = 'blocked'")
	c.refused(cordon.GateEnabled, "run_command", args{"command": "true"})
	w.configure("not toml")
	c.refused(cordon.GatePolicy, "run_command", args{"command": "true"})
	w.configure("")
	c.run("true")
}

func TestCallsRunSideBySide(t *testing.T) {
	t.Parallel()
	c := newWorld(t).connect(usual, nil)
	var pending []<-chan *sdk.CallToolResult
	for range 8 {
		pending = append(pending, c.later(t.Context(), &sdk.CallToolParams{
			Name: "run_command", Arguments: args{"command": "echo >>all; until [ $(wc -l <all) = 8 ]; do sleep .02; done"},
		}))
	}
	for _, result := range pending {
		a := c.parse("run_command", <-result, nil)
		check(t, a.ExitCode == 0, a.raw)
	}
}

func TestProgressAndCancellation(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		t := w.t
		var progress sync.Map
		c := w.connect(l, &sdk.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
			progress.Store(r.Params.ProgressToken, r.Params.Message)
		}})
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		params := &sdk.CallToolParams{Name: "run_command", Arguments: args{"command": "setsid bash -c '" + w.sleeper() + "' & " + w.sleeper()}}
		params.SetProgressToken("mine")
		c.later(ctx, params)
		w.awaitSleepers(2)
		fixture.Await(t, "progress", func() bool { _, seen := progress.Load("mine"); return seen })
		cancel()
		w.awaitSleepers(0)
		fixture.Await(t, "the record", func() bool { return printed[[]trail.Run](w, "runs")[0].Status == cordon.StatusCanceled })
		c.run("true")
	})
}

func TestTheServersEndEndsAll(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*process){
		"stdio/disconnect": func(p *process) { _ = p.in.Close() },
		"stdio/SIGTERM":    func(p *process) { _ = p.Process.Signal(syscall.SIGTERM) },
		"http/SIGTERM":     func(p *process) { _ = p.Process.Signal(syscall.SIGTERM) },
		"stdio/SIGKILL":    func(p *process) { _ = p.Process.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := newWorld(t)
			transport, how, _ := strings.Cut(name, "/")
			c := w.connect(link{transport, newest}, nil)
			c.refused(cordon.GateApproval, "request_elevation", args{"run_id": c.run("echo x >~/out/f").ID, "reason": "to wait"})
			c.call("run_command", args{"command": w.sleeper(), "background": true})
			c.call("run_command", args{"command": w.sleeper() + " &", "sandbox": "dev"})
			c.later(t.Context(), &sdk.CallToolParams{Name: "run_command", Arguments: args{"command": w.sleeper()}})
			w.awaitSleepers(3)
			gone := func() bool {
				return w.sleeping() == 0 && len(w.waiting()) == 0 && len(printed[[]cordon.Sandbox](w, "sandbox", "list")) == 0
			}
			end(c.server)
			if err := c.server.Wait(); how == "SIGKILL" {
				fixture.Await(t, "all to end", gone)
			} else {
				check(t, err == nil && gone() && printed[[]trail.Run](w, "runs")[0].Status == cordon.StatusCanceled, err)
			}
		})
	}
}

func TestLogs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write("$WS/secret.log", fixture.FakeKey)
	c := w.connect(usual, nil)
	id := c.run("seq 100000 >build.log; echo printed; ln -s ~/.ssh/id key.log").ID
	check(t, c.call("read_log_file", args{"run_id": id}).Tail == "printed\n", "the output")
	check(t, c.call("read_log_file", args{"run_id": id, "path": "build.log", "max_bytes": 7}).Tail == "100000\n", "the file")
	check(t, len(c.call("read_log_file", args{"run_id": id, "path": "build.log", "max_bytes": 1 << 30}).Tail) == 64<<10, "the bound")
	c.call("read_log_file", args{"run_id": id, "path": "secret.log"})
	w.configure("files.hide = ['secret.log']")
	for _, path := range []string{"key.log", "../out/old.txt", "secret.log"} {
		c.refused(cordon.GatePolicy, "read_log_file", args{"run_id": id, "path": path})
	}
}

func TestRunsOfOtherWorkspacesAreRefused(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.Write("$HOME/other/b.txt", "b")
	there, here := w.connect(usual, nil, "--workspace", w.Dir+"/other"), w.connect(usual, nil)
	id := there.call("run_command", args{"command": "echo x >~/out/f; " + w.sleeper() + " &", "sandbox": "dev"}).ID
	for _, tool := range []string{"request_elevation", "read_log_file", "read_background", "stop_background", "diff_preview", "apply_preview", "undo_preview", "discard_preview"} {
		arguments := args{"run_id": id}
		if tool == "request_elevation" {
			arguments["reason"] = "why"
		}
		contains(t, here.refused(cordon.GateArguments, tool, arguments).text, "no run in this workspace")
		a := there.try(tool, arguments)
		check(t, a.Error == nil || a.Request != "" || strings.Contains(a.text, "was not a preview"), a.raw)
	}
}

func TestFurtherCallsWaitForTheirTurn(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var messages sync.Map
	c := w.connect(usual, &sdk.ClientOptions{ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) {
		messages.Store(r.Params.Message, true)
	}})
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	for range 16 {
		c.later(ctx, &sdk.CallToolParams{Name: "run_command", Arguments: args{"command": w.sleeper()}})
	}
	w.awaitSleepers(16)
	params := &sdk.CallToolParams{Name: "run_command", Arguments: args{"command": "echo ran >>f"}}
	params.SetProgressToken("last")
	last := c.later(t.Context(), params)
	fixture.Await(t, "it to wait", func() bool { _, seen := messages.Load("waiting to start"); return seen })
	c.call("list_sandboxes", nil)
	w.holds("$WS/f", "")
	cancel()
	c.parse("run_command", <-last, nil)
	w.holds("$WS/f", "ran\n")
}
