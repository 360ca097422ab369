package main

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/cordon-run/cordon"
)

func TestOnlyAPersonUndoesARunOrASpan(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	c := w.connect(usual, nil)
	first, second := c.run("echo b >a.txt").ID, c.run("echo n >new").ID
	c.run("echo c >a.txt")
	w.Write("$WS/mine", "mine")
	contains(t, c.call("diff_run", args{"run_id": first}).text, "-a\n+b\n")
	contains(t, c.call("diff_run", args{"since": first}).text, "-a\n+c\n", "+n\n")
	check(t, !strings.Contains(c.call("diff_run", args{"since": "1h", "path": "new"}).text, "a.txt"), "the path")
	for _, wrong := range []args{{}, {"run_id": first, "since": first}, {"since": "soon"}, {"run_id": first, "yes": true}} {
		c.refused(cordon.GateArguments, "undo_run", wrong)
	}

	w.cordon("deny", c.refused(cordon.GateApproval, "undo_run", args{"run_id": second}).Request)
	c.refused(cordon.GateApproval, "undo_run", args{"run_id": second})
	w.holds("$WS/new", "n\n")

	span := args{"since": first}
	request := c.refused(cordon.GateApproval, "undo_run", span).Request
	w.holds("$WS/a.txt", "c\n")
	contains(t, w.cordon("approve", request), "the undo of the changes")
	contains(t, c.call("undo_run", span).text, "undid the changes of", "1 added, 1 changed")
	check(t, w.Sh("cat a.txt; ls") == "a\na.txt\nmine\n", "the undo")

	w.Write("$HOME/other/b.txt", "b")
	there := w.connect(usual, nil, "--workspace", w.Dir+"/other")
	for _, tool := range []string{"diff_run", "undo_run"} {
		contains(t, there.refused(cordon.GateArguments, tool, span).text, "no run in this workspace")
	}
	contains(t, there.call("undo_run", args{"since": "1h"}).text, "nothing to undo")
}

func TestAnElevationTakesBackTheAttemptUnlessItIsKept(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	var shown atomic.Pointer[sdk.ElicitParams]
	c := w.connect(usual, asking(func(_ context.Context, form *sdk.ElicitParams) *sdk.ElicitResult {
		shown.Store(form)
		return yes
	}))
	for _, keep := range []bool{false, true} {
		arguments := elevation(c.run("echo x >>log; echo x >~/out/f").ID)
		arguments["keep"] = keep
		c.call("request_elevation", arguments)
		check(t, strings.Contains(shown.Load().Message, "are taken back") != keep, shown.Load().Message)
	}
	w.holds("$WS/log", "x\nx\nx\n")
}
