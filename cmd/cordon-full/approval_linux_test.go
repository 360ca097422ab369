package main

import (
	"context"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// appends leaves a line for each time that it runs with the grant.
const appends = "echo ran >>~/out/f"

var yes = &sdk.ElicitResult{Action: "accept", Content: args{"approve": true}}

func asking(answer func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult) *sdk.ClientOptions {
	return &sdk.ClientOptions{ElicitationHandler: func(ctx context.Context, r *sdk.ElicitRequest) (*sdk.ElicitResult, error) {
		return answer(ctx, r.Params), nil
	}}
}

func elevation(id string) args { return args{"run_id": id, "reason": "the report\ngoes there"} }

func TestOnlyAnExplicitYesRunsItAndOnlyOnce(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		t := w.t
		var answer atomic.Pointer[sdk.ElicitResult]
		var shown atomic.Pointer[sdk.ElicitParams]
		c := w.connect(l, asking(func(_ context.Context, form *sdk.ElicitParams) *sdk.ElicitResult {
			shown.Store(form)
			return answer.Load()
		}))
		id := c.run(appends + " # \x1b[2J\n").ID
		for _, no := range []*sdk.ElicitResult{
			{Action: "decline"}, {Action: "cancel"}, {Action: "accept"}, {Action: "accept", Content: args{"approve": false}}, {Action: "cancel", Content: yes.Content},
		} {
			answer.Store(no)
			c.refused(cordon.GateApproval, "request_elevation", elevation(id))
			check(t, len(w.waiting()) == 0, no)
		}
		w.holds("$OUT/f", "")
		contains(t, shown.Load().Message, appends+` # \x1b[2J\n`, "write "+w.Out+"/f", `the report\ngoes there`)
		schema := fixture.JSON(shown.Load().RequestedSchema)
		check(t, strings.Contains(schema, `"required":["approve"]`) && !strings.Contains(schema, "default"), schema)

		answer.Store(yes)
		a := c.call("request_elevation", elevation(id))
		check(t, a.ID != id && a.ExitCode == 0 && !a.Restricted, a.raw)
		c.refused(cordon.GateGrant, "request_elevation", elevation(id))
		check(t, c.run(appends).Restricted, "the grant leaked")
		w.holds("$OUT/f", "ran\n")
		contains(t, w.cordon("audit", "export"), "MCP form in test-client")
	})
}

func TestAClientThatCannotAskIsToldWhereItWaits(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		t := w.t
		c := w.connect(l, nil)
		id := c.run(appends).ID
		denied := c.refused(cordon.GateApproval, "request_elevation", elevation(id))
		contains(t, denied.text, "cordon approvals", "cordon approve "+denied.Request)
		w.cordon("deny", denied.Request)
		contains(t, c.refused(cordon.GateApproval, "request_elevation", elevation(id)).text, "not approved")

		request := c.refused(cordon.GateApproval, "request_elevation", elevation(id)).Request
		again := c.refused(cordon.GateApproval, "request_elevation", args{"run_id": id, "reason": "other words"})
		check(t, again.Request == request && len(w.waiting()) == 1 && w.waiting()[0].Stated == "the report\ngoes there", w.waiting())
		check(t, c.run(bin+"/cordon approve "+request).ExitCode != 0 && len(w.waiting()) == 1, "the model approved")
		w.holds("$OUT/f", "")

		w.cordon("approve", request)
		check(t, c.call("request_elevation", elevation(id)).ExitCode == 0, "the outcome")
		c.refused(cordon.GateGrant, "request_elevation", elevation(id))
		w.holds("$OUT/f", "ran\n")
	})
}

func TestTheTerminalCanAnswerWhileTheFormIsOpen(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		t := w.t
		opened, closed := make(chan struct{}), make(chan struct{})
		c := w.connect(l, asking(func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult {
			close(opened)
			<-closed
			return yes
		}))
		result := c.later(t.Context(), &sdk.CallToolParams{Name: "request_elevation", Arguments: elevation(c.run(appends).ID)})
		<-opened
		w.cordon("deny", w.waiting()[0].ID)
		close(closed)
		a := c.parse("request_elevation", <-result, nil)
		check(t, a.Error != nil && a.Error.Gate == cordon.GateApproval, a.raw)
		w.holds("$OUT/f", "")
	})
}

func TestCancelingACallWithdrawsItsRequest(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	opened := make(chan struct{})
	c := w.connect(link{"stdio", lastWithSessions}, asking(func(ctx context.Context, _ *sdk.ElicitParams) *sdk.ElicitResult {
		close(opened)
		<-ctx.Done()
		return yes
	}))
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.later(ctx, &sdk.CallToolParams{Name: "request_elevation", Arguments: elevation(c.run(appends).ID)})
	<-opened
	check(t, len(w.waiting()) == 1, w.waiting())
	cancel()
	fixture.Await(t, "the request to go", func() bool { return len(w.waiting()) == 0 })
	w.holds("$OUT/f", "")
}

// byHand leaves the second round to the test.
func byHand() *sdk.ClientOptions {
	options := asking(nil)
	options.MultiRoundTrip = &sdk.MultiRoundTripOptions{Disabled: true}
	return options
}

func (c *client) round(tool string, arguments args, state string, form *sdk.ElicitResult) (*sdk.CallToolResult, error) {
	params := &sdk.CallToolParams{Name: tool, Arguments: arguments, RequestState: state}
	if form != nil {
		params.InputResponses = sdk.InputResponseMap{"approval": form}
	}
	return c.CallTool(c.t.Context(), params)
}

func (c *client) state(arguments args, state string, form *sdk.ElicitResult) string {
	c.t.Helper()
	result, err := c.round("request_elevation", arguments, state, form)
	fixture.Must(c.t, err)
	check(c.t, result.NeedsInput() && result.RequestState != "", result)
	return result.RequestState
}

func TestTheRequestStateIsGoodForOneAnswerToOneCall(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"stdio", "http"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			const tool = "request_elevation"
			w := newWorld(t)
			c := w.connect(link{transport, newest}, byHand())
			mine, other := elevation(c.run(appends).ID), elevation(c.run("echo ran >>~/out/g").ID)
			rejected := func(tool string, arguments args, state string) {
				t.Helper()
				result, err := c.round(tool, arguments, state, yes)
				check(t, err != nil && strings.Contains(err.Error(), "request state"), result)
			}
			for _, content := range []args{{}, {"approve": "true"}, {"approve": 1}, {"approve": args{}}, {"Approve": true}} {
				result, err := c.round(tool, mine, c.state(mine, "", nil), &sdk.ElicitResult{Action: "accept", Content: content})
				contains(t, c.parse(tool, result, err).text, "which is a no", "cordon elevate")
			}
			first := c.state(mine, "", yes) // an answer to nothing counts for nothing
			state := c.state(mine, first, nil)
			c.state(other, "", nil)
			rejected(tool, mine, first)
			rejected(tool, mine, state[1:])
			rejected(tool, other, state)
			rejected(tool, args{"run_id": mine["run_id"], "reason": "another"}, state)
			rejected("run_command", args{"command": appends}, state)
			w.holds("$OUT/f", "")

			params := &sdk.CallToolParams{Name: tool, Arguments: mine, RequestState: state, InputResponses: sdk.InputResponseMap{"approval": yes}}
			twin := *params
			one, two := c.later(t.Context(), params), c.later(t.Context(), &twin)
			check(t, (<-one == nil) != (<-two == nil), "both or neither got a result")
			rejected(tool, mine, state)
			w.holds("$OUT/f", "ran\n")
			w.holds("$OUT/g", "")
		})
	}
}

func TestALateYesRunsNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, byHand(), "--ask-timeout", "1s")
	arguments := elevation(c.run(appends).ID)
	first, err := c.round("request_elevation", arguments, "", nil)
	fixture.Must(t, err)
	fixture.Await(t, "the request to expire", func() bool { return len(w.waiting()) == 0 })
	if first.NeedsInput() { // unless this host is so slow that it had expired already
		first, err = c.round("request_elevation", arguments, first.RequestState, yes)
	}
	contains(t, c.parse("request_elevation", first, err).text, "no answer came")
	w.holds("$OUT/f", "")
}

func TestToolsAtTheLevelAsk(t *testing.T) {
	t.Parallel()
	everyLink(t, func(w *world, l link) {
		t := w.t
		w.configure("[tools]\nrun_command = 'ask'\nread_log_file = 'ask'")
		var forms atomic.Int32
		c := w.connect(l, asking(func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult {
			forms.Add(1)
			return yes
		}))
		c.run("echo ran >>f")
		c.call("read_log_file", args{"run_id": c.run("echo ran >>f").ID})
		check(t, forms.Load() == 3, forms.Load())
		w.holds("$WS/f", "ran\nran\n")
	})
}

func TestWaitingCallsAreCapped(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	w.configure("tools.run_command = 'ask'")
	c := w.connect(usual, nil)
	call := func(i int) args { return args{"command": "echo " + strconv.Itoa(i) + " >>f"} }
	for i := range 17 {
		a := c.refused(cordon.GateApproval, "run_command", call(i))
		check(t, (a.Request != "") == (i < 16), a.raw)
	}
	check(t, len(w.waiting()) == 16, w.waiting())
	w.cordon("approve", w.waiting()[3].ID)
	fixture.Await(t, "it to run with no further call", func() bool { return w.read("$WS/f") != "" })
	contains(t, c.call("run_command", call(3)).Next, "earlier call")
	c.refused(cordon.GateApproval, "run_command", call(3))
	w.holds("$WS/f", "3\n")
}

func TestAnElevationStaysUnderTheServersPolicy(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, asking(func(context.Context, *sdk.ElicitParams) *sdk.ElicitResult { return yes }))
	w.configure("")
	own := printed[cordon.Result](w, "run", "--allow-read", w.Dir+"/.ssh", "-c", appends).ID
	c.refused(cordon.GatePolicy, "request_elevation", elevation(own))
	id := printed[cordon.Result](w, "run", "-c", appends).ID
	for _, narrower := range []string{
		"ceiling.write = []", "mode = 'read-only'", "files.hide = ['a.txt']",
		"limits.timeout = '1h'", "limits.memory = '512MiB'", "limits.max_procs = 100", "limits.max_total_output = '1MiB'",
	} {
		w.configure(narrower)
		c.refused(cordon.GatePolicy, "request_elevation", elevation(id))
	}
	w.holds("$OUT/f", "")
	w.configure("")
	c.call("request_elevation", elevation(id))
	w.holds("$OUT/f", "ran\n")
}

func TestAnElevationStaysOnItsBackend(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, nil)
	id := c.run(appends).ID
	other := w.connect(usual, nil, "--backend", "virtual")
	contains(t, other.refused(cordon.GatePolicy, "request_elevation", elevation(id)).text, "was on the local backend")
	w.configure("backend = 'virtual'")
	contains(t, c.refused(cordon.GatePolicy, "request_elevation", elevation(id)).text, "start the server again")
	c.refused(cordon.GatePolicy, "run_command", args{"command": "true"})
	check(t, len(w.waiting()) == 0, w.waiting())
}

func TestNobodyIsAskedForARunWhoseSandboxHasEnded(t *testing.T) {
	t.Parallel()
	c := newWorld(t).connect(usual, nil)
	id := c.in("dev", appends).ID
	c.call("stop_sandbox", args{"name": "dev"})
	contains(t, c.refused(cordon.GateArguments, "request_elevation", elevation(id)).text, "has ended")
}
