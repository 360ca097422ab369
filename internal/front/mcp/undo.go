package mcp

import (
	"context"
	"fmt"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

type spanArguments struct {
	Run   string `json:"run_id,omitempty" jsonschema:"The id of one run. Give this or since"`
	Since string `json:"since,omitempty" jsonschema:"A run's id, for it and all later runs, or a time such as 30m or 09:00"`
}

type diffRunArguments struct {
	spanArguments
	Path string `json:"path,omitempty" jsonschema:"Show only this file, or what is in this folder"`
}

func (s *server) addUndoTools() {
	add[diffOutput](s, tool{
		name:        "diff_run",
		title:       "Show what runs changed",
		description: "Show what one run did to files, or all runs in the workspace from some point on.",
		effect:      reads,
	}, diffRun)
	add[runner.KeptPreview](s, tool{
		name:  "undo_run",
		title: "Ask a person to undo runs",
		description: "Ask a person to take back what one run did to files, or all runs from some point on: " +
			"all of it or none. Other edits stay, and what was sent over the network is not undone. " +
			"If the answer is that the request waits, tell the user, and call this again once they have answered.",
		effect: stops,
	}, undoRun)
}

// reviewSpan keeps to this workspace's runs.
func (c *call) reviewSpan(ctx context.Context, in spanArguments) (*runner.Runner, runner.Review, error) {
	if (in.Run == "") == (in.Since == "") {
		return nil, runner.Review{}, cordon.GateArguments.Refuse("run_id names one run, and since the first of several",
			"give one of run_id and since")
	}
	if in.Run != "" {
		return c.review(ctx, in.Run)
	}
	if at, isTime := c.PastTime(in.Since); isTime {
		r, review, err := c.blankReview(ctx)
		review.Since, review.Workspace = at, c.Workspace
		return r, review, err
	}
	r, review, err := c.review(ctx, in.Since)
	review.Later = true
	return r, review, err
}

func diffRun(ctx context.Context, c *call, in diffRunArguments) reply {
	r, review, err := c.reviewSpan(ctx, in.spanArguments)
	if err != nil {
		return refused(err)
	}
	shown := c.diff(ctx, r, review, in.Path)
	if !shown.failed {
		kept, _ := r.Describe(ctx, review) // the changes stand without it
		shown.next = append(shown.next, lacks(kept)...)
	}
	return shown
}

func undoRun(ctx context.Context, c *call, in spanArguments) reply {
	r, review, err := c.reviewSpan(ctx, in)
	if err != nil {
		return refused(err)
	}
	kept, err := r.Undo(ctx, review)
	if err != nil {
		return refused(err)
	}
	text := "[there was nothing to undo]"
	if kept.State != "empty" {
		runs := kept.Runs
		if len(runs) == 0 { // a preview
			runs = []string{kept.Run}
		}
		text = fmt.Sprintf("[undid the changes of %s: %d added, %d changed, %d deleted, %d renamed]",
			textfmt.Some(runs, 10), kept.Added, kept.Changed, kept.Deleted, kept.Renamed)
	}
	return reply{data: kept, text: text, next: lacks(kept)}
}

// lacks says what neither a diff nor an undo has.
func lacks(kept runner.KeptPreview) (sentences []string) {
	if len(kept.LeftOut) > 0 {
		names := textfmt.Line(strings.Join(kept.LeftOut, ", "))
		sentences = append(sentences, "Changed too, but neither shown nor restored: "+textfmt.Shorten(names, 500)+".")
	}
	if kept.Unsaved != "" {
		sentences = append(sentences, "This may not be all, and cannot be undone: "+textfmt.Line(kept.Unsaved)+".")
	}
	return sentences
}
