package server

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
)

const agentsWait = ". An agent's request waits for an approver"

func (s *Server) addPreviews() {
	handle(s, route{
		pattern: "GET /v1/previews",
		name:    "listPreviews",
		role:    tokens.Agent,
		summary: "List the previews that can be applied or undone",
	}, func(c *call, _ none) ([]runner.KeptPreview, error) {
		all, err := c.tenant.Runner().Previews(c.ctx)
		for i := range all {
			all[i].Workspace = service.WorkspaceName(all[i].Workspace)
		}
		return all, err
	})
	handle(s, route{
		pattern: "GET /v1/runs/{id}/diff",
		name:    "diff",
		role:    tokens.Agent,
		summary: "Get what a run or a preview has changed",
	}, func(c *call, _ none) ([]cordon.Change, error) { return c.diff(c.review(c.r.PathValue("id"))) })
	handle(s, route{
		pattern: "GET /v1/runs/{id}/changes",
		name:    "getChanges",
		role:    tokens.Agent,
		summary: "Count a run's changes, and say whether they are applied and all saved",
	}, func(c *call, _ none) (runner.KeptPreview, error) { return c.describe(c.review(c.r.PathValue("id"))) })
	handle(s, route{
		pattern: "POST /v1/runs/{id}/apply",
		name:    "apply",
		role:    tokens.Agent,
		summary: "Make a preview's changes real, or take back an undo, all or none" + agentsWait,
	}, reviewing((*runner.Runner).Apply))
	handle(s, route{
		pattern: "POST /v1/runs/{id}/undo",
		name:    "undo",
		role:    tokens.Agent,
		summary: "Take back what a run or an apply did to files, all or none" + agentsWait,
	}, reviewing((*runner.Runner).Undo))
	handle(s, route{
		pattern: "POST /v1/runs/{id}/discard",
		name:    "discard",
		role:    tokens.Agent,
		summary: "Drop a preview, or what a run saved. One that is applied needs its state named",
	}, reviewing(discard))
}

// discard takes away an undo only for a caller who says that the preview is applied.
//
//nolint:revive // as a method expression has it
func discard(r *runner.Runner, ctx context.Context, review runner.Review) (runner.KeptPreview, error) {
	if review.State != "" || review.Ask {
		return r.Discard(ctx, review)
	}
	review.State = "open"
	kept, err := r.Discard(ctx, review)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok && kept.State != "" && kept.State != "open" {
		refusal.Hint = `to give up its undo, name its state in the body, as in {"state": "applied"}`
	}
	return kept, err
}

// review is for one run. Its Workspace only names the queue.
func (c *call) review(id string) (runner.Review, error) {
	run, err := c.tenant.Recorded(c.ctx, id)
	if err != nil {
		return runner.Review{}, err
	}
	return c.reviewOf(runner.Review{Run: run.ID, Workspace: run.Workspace})
}

// reviewOf adds who asks, and what the policy closes now.
func (c *call) reviewOf(review runner.Review) (runner.Review, error) {
	files, err := c.tenant.Closed(c.ctx, review.Run, review.Workspace)
	review.By, review.Ask = c.by(), !c.is(tokens.Approver)
	review.Hide, review.Protect, review.Mask = files.Hide, files.Protect, files.Mask
	return review, err
}

func (c *call) describe(review runner.Review, err error) (runner.KeptPreview, error) {
	if err != nil {
		return runner.KeptPreview{}, err
	}
	kept, err := c.runner().Describe(c.ctx, review)
	kept.Workspace = c.tenant.NameOf(review.Workspace)
	return kept, withStatus(http.StatusConflict, err)
}

func (c *call) diff(review runner.Review, err error) (changes []cordon.Change, _ error) {
	if err != nil {
		return nil, err
	}
	err = c.reading(review.Workspace, func(ctx context.Context) (err error) {
		changes, err = c.runner().Diff(ctx, review)
		return withStatus(http.StatusConflict, err)
	})
	return changes, err
}

type reviewAction func(*runner.Runner, context.Context, runner.Review) (runner.KeptPreview, error)

func reviewing(act reviewAction) func(*call, api.ReviewRequest) (runner.KeptPreview, error) {
	return func(c *call, in api.ReviewRequest) (runner.KeptPreview, error) {
		review, err := c.review(c.r.PathValue("id"))
		if err != nil {
			return runner.KeptPreview{}, err
		}
		return c.act(act, review, in.State)
	}
}

func (c *call) act(act reviewAction, review runner.Review, seen string) (kept runner.KeptPreview, err error) {
	if !slices.Contains([]string{"", "open", "applied", "interrupted"}, seen) {
		return kept, cordon.GateArguments.Refuse("give open, applied or interrupted", "state cannot be %.40q", seen)
	}
	review.State = seen
	err = c.tenant.Do(c.ctx, review.Workspace, func(ctx context.Context) (err error) {
		kept, err = act(c.runner(), ctx, review)
		return withStatus(http.StatusConflict, err)
	})
	kept.Workspace = c.tenant.NameOf(review.Workspace)
	return kept, err
}
