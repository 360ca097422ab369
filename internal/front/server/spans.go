package server

import (
	"net/http"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
)

func (s *Server) addSpans() {
	params := []param{
		{"since", "string", "A run's id, for it and all later runs in its workspace, or an RFC 3339 time"},
		{"workspace", "string", "Its name, for a time. Default: default"},
	}
	handle(s, route{
		pattern: "GET /v1/changes",
		name:    "getSpan",
		role:    tokens.Agent,
		params:  params,
		summary: "Count what a span of runs has changed, and say whether all of it is saved",
	}, func(c *call, _ none) (runner.KeptPreview, error) {
		return c.describe(c.span(c.query("since"), c.query("workspace")))
	})
	handle(s, route{
		pattern: "GET /v1/diff",
		name:    "diffSpan",
		role:    tokens.Agent,
		params:  params,
		summary: "Get the changes of a span of runs, as if one run had made them",
	}, func(c *call, _ none) ([]cordon.Change, error) {
		return c.diff(c.span(c.query("since"), c.query("workspace")))
	})
	handle(s, route{
		pattern: "POST /v1/undo",
		name:    "undoSpan",
		role:    tokens.Agent,
		summary: "Take back the changes of a span of runs, all or none" + agentsWait,
	}, reviewingSpan((*runner.Runner).Undo))
	handle(s, route{
		pattern: "POST /v1/apply",
		name:    "applySpan",
		role:    tokens.Agent,
		summary: "Take back the undo of a span" + agentsWait,
	}, reviewingSpan((*runner.Runner).Apply))
}

// span returns the review of the runs from a run or a time on.
func (c *call) span(since, workspace string) (runner.Review, error) {
	const hint = "give a run's id, or a time such as 2030-01-31T09:00:00Z"
	if since == "" {
		return runner.Review{}, cordon.GateArguments.Refuse(hint, "since is missing")
	}
	at, err := time.Parse(time.RFC3339, since)
	isFuture := err == nil && at.After(time.Now())
	isMalformed := err != nil && !tokens.PlainName(since)
	if isFuture || isMalformed {
		return runner.Review{}, cordon.GateArguments.Refuse(hint, "since cannot be %.40q", since)
	}
	if err != nil {
		return c.spanFromRun(since, workspace)
	}
	if err := c.tenant.HasWorkspace(workspace); err != nil {
		return runner.Review{}, err
	}
	dir, _ := c.tenant.WorkspaceDir(workspace) // that has checked it
	if epoch := time.Unix(0, 0); at.Before(epoch) {
		at = epoch // the zero time would mean none
	}
	return c.reviewOf(runner.Review{Since: at, Workspace: dir})
}

func (c *call) spanFromRun(id, workspace string) (runner.Review, error) {
	review, err := c.review(id)
	if err == nil && workspace != "" && workspace != c.tenant.NameOf(review.Workspace) {
		err = cordon.GateArguments.Refuse("leave it out, as a run has its own", "run %s is of another workspace", review.Run)
	}
	review.Later = true
	return review, err
}

func reviewingSpan(act reviewAction) func(*call, api.SpanRequest) (runner.KeptPreview, error) {
	return func(c *call, in api.SpanRequest) (runner.KeptPreview, error) {
		review, err := c.span(in.Since, in.Workspace)
		if err == nil && in.Runs != nil {
			review, err = c.asSeen(review, in.Runs)
		}
		if err != nil {
			return runner.KeptPreview{}, err
		}
		return c.act(act, review, in.State)
	}
}

// asSeen keeps a run that the caller has not seen out of an undo.
func (c *call) asSeen(review runner.Review, seen []string) (runner.Review, error) {
	now, err := c.describe(review, nil)
	if err == nil && !slices.Equal(now.Runs, seen) {
		err = problemf(http.StatusConflict, "look at it again, and then decide",
			"nothing was done, as the span now has other runs")
	}
	if now.Unsaved == "" { // or else the runner must see the run that it is to refuse for
		review.Only = seen
	}
	return review, err
}
