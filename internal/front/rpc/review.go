package rpc

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
)

type action[Out any] func(*runner.Runner, context.Context, runner.Review) (Out, error)

// recorded finds a run of this workspace. Another workspace's looks like none.
func (c *call) recorded(id string) (trail.Run, error) {
	run, err := (*trail.Trail)(c.server.Runner.Store).Run(c.ctx, id)
	workspace := run.Workspace
	if run.Policy != nil {
		workspace = run.Policy.Workspace // with its exact bytes
	}
	if errors.Is(err, trail.ErrNoRun) || err == nil && workspace != c.server.Hello.Workspace {
		return trail.Run{}, problemf(api.NotFound, "give a result's id", "no run in this workspace has the id %.80q", id)
	}
	return run, err
}

// perform adds who asks, and what the policy closes now.
func (act action[Out]) perform(c *call, review runner.Review) (none Out, err error) {
	if review.Since.IsZero() {
		run, err := c.recorded(review.Run)
		if err != nil {
			return none, err
		}
		review.Run = run.ID
	}
	settings, r, err := c.load()
	if err != nil {
		return none, err
	}
	files := settings.Policy.Files
	review.By, review.Ask = c.server.Person, c.Options.Confirm
	review.Hide, review.Protect, review.Mask = files.Hide, files.Protect, files.Mask
	return act(r, c.ctx, review)
}

func (c *call) span(since string) runner.Review {
	at, err := time.Parse(time.RFC3339, since)
	if err != nil {
		return runner.Review{Run: since, Later: true}
	}
	return runner.Review{Since: at, Workspace: c.server.Hello.Workspace}
}

func readingRun[Out any](act action[Out]) func(*call, api.None) (Out, error) {
	return func(c *call, _ api.None) (Out, error) { return act.perform(c, runner.Review{Run: c.Params.ID}) }
}

func readingSpan[Out any](act action[Out]) func(*call, api.None) (Out, error) {
	return func(c *call, _ api.None) (Out, error) { return act.perform(c, c.span(c.Params.Since)) }
}

func changingRun(act action[runner.KeptPreview]) func(*call, api.ReviewRequest) (runner.KeptPreview, error) {
	return func(c *call, in api.ReviewRequest) (runner.KeptPreview, error) {
		return act.perform(c, runner.Review{Run: c.Params.ID, State: in.State})
	}
}

func changingSpan(act action[runner.KeptPreview]) func(*call, api.SpanRequest) (runner.KeptPreview, error) {
	return func(c *call, in api.SpanRequest) (none runner.KeptPreview, err error) {
		if err := checkLocal(in.Workspace, false); err != nil {
			return none, err
		}
		review := c.span(in.Since)
		if in.Runs != nil {
			now, err := action[runner.KeptPreview]((*runner.Runner).Describe).perform(c, review)
			if err != nil {
				return none, err
			}
			if !slices.Equal(now.Runs, in.Runs) {
				return none, problemf(api.Conflict, "look at it again", "nothing was done, as the span now has other runs")
			}
			if now.Unsaved == "" { // or else the runner must see the run that it is to refuse for
				review.Only = in.Runs
			}
		}
		review.State = in.State
		return act.perform(c, review)
	}
}
