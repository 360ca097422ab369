package server

import (
	"context"
	"errors"
	"net/http"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
)

func (s *Server) addPreviews() {
	const waits = ". An agent's request waits for an approver"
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
		summary: "Get a preview's changes",
	}, func(c *call, _ none) (changes []cordon.Change, err error) {
		run, review, err := c.review()
		if err == nil {
			err = c.reading(run, func(ctx context.Context) (err error) {
				changes, err = c.runner().Diff(ctx, review)
				return withStatus(http.StatusConflict, err)
			})
		}
		return changes, err
	})
	handle(s, route{
		pattern: "POST /v1/runs/{id}/apply",
		name:    "apply",
		role:    tokens.Agent,
		summary: "Make a preview's changes real, all or none" + waits,
	}, reviewing((*runner.Runner).Apply))
	handle(s, route{
		pattern: "POST /v1/runs/{id}/undo",
		name:    "undo",
		role:    tokens.Agent,
		summary: "Take back an apply" + waits,
	}, reviewing((*runner.Runner).Undo))
	handle(s, route{
		pattern: "POST /v1/runs/{id}/discard",
		name:    "discard",
		role:    tokens.Agent,
		summary: "Drop a preview. One that is applied needs its state named",
	}, reviewing(discard))
}

type reviewRequest struct {
	State string `json:"state,omitempty" jsonschema:"The state in which the caller saw the preview: open, applied or interrupted. The answer is 409 if it is now in another"`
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

func (c *call) review() (trail.Run, runner.Review, error) {
	run, err := c.tenant.Recorded(c.ctx, c.r.PathValue("id"))
	files := c.server.service.Config.Policy.Files
	review := runner.Review{
		Run:     run.ID,
		By:      c.by(),
		Ask:     !c.is(tokens.Approver),
		Hide:    files.Hide,
		Protect: files.Protect,
		Mask:    files.Mask,
	}
	return run, review, err
}

func reviewing(
	act func(*runner.Runner, context.Context, runner.Review) (runner.KeptPreview, error),
) func(*call, reviewRequest) (runner.KeptPreview, error) {
	return func(c *call, in reviewRequest) (kept runner.KeptPreview, err error) {
		if !slices.Contains([]string{"", "open", "applied", "interrupted"}, in.State) {
			return kept, cordon.GateArguments.Refuse("give open, applied or interrupted", "state cannot be %.40q", in.State)
		}
		run, review, err := c.review()
		review.State = in.State
		if err == nil {
			err = c.tenant.Do(c.ctx, run.Workspace, func(ctx context.Context) (err error) {
				kept, err = act(c.runner(), ctx, review)
				return withStatus(http.StatusConflict, err)
			})
		}
		kept.Workspace = service.WorkspaceName(kept.Workspace)
		return kept, err
	}
}
