package mcp

import (
	"fmt"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
)

func TestABackendsFailureAndConflictsReachTheModel(t *testing.T) {
	lost := fmt.Errorf("worker: %w", &cordon.Failure{Kind: cordon.FailureLost, Message: "it hung up", MayHaveRun: true})
	const typed = `"failure":{"kind":"lost","message":"it hung up","may_have_run":true}`
	for _, c := range []struct {
		result     *cordon.Result
		err        error
		data, text string
	}{
		{nil, lost, typed, "check what it did"},
		{&cordon.Result{}, lost, typed, "may have run"},
		{&cordon.Result{Conflicts: []string{"a.txt"}}, nil, "were not applied", "see a.txt"},
	} {
		r := brevity{}.ran(c.result, c.err).result()
		data, _ := marshal(r.StructuredContent)
		text, _ := marshal(r.Content)
		if !strings.Contains(string(data), c.data) || !strings.Contains(string(text), c.text) || r.IsError != (c.result == nil) {
			t.Errorf("got %s and %s, want %s and %s", data, text, c.data, c.text)
		}
	}
}
