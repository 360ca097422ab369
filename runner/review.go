package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
)

// A Review names a preview, and who acts on it.
type Review struct {
	// Run is a result's ID, or a start of it.
	Run string
	// By names the person in the audit trail.
	By string
	// Ask leaves an apply or an undo to whoever approves a request for it, and refuses to discard what is applied.
	Ask bool
	// State, if set, is the [KeptPreview.State] that the person saw. An apply, an undo or
	// a discard is refused if the preview is now in another.
	State string
	// Hide and Protect add to what the run's own policy closed.
	Hide, Protect []string
}

// A KeptPreview is a preview, and what can be done with it until it expires.
type KeptPreview struct {
	Run       string `json:"run"`
	Workspace string `json:"workspace"`
	// State is open, applied, discarded, empty if the run changed nothing, or
	// interrupted until an apply or an undo can be finished or rolled back.
	State string `json:"state"`
	cordon.Preview
	Size int64 `json:"size"`
}

// Previews returns those that are kept, newest first.
func (r *Runner) Previews(ctx context.Context) ([]KeptPreview, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	list, err := r.previews(ctx).List()
	all := make([]KeptPreview, len(list))
	for i, summary := range list {
		all[i] = KeptPreview(summary)
	}
	return all, err
}

// Diff returns a preview's changes. It counts as the tool [ToolReadLog].
func (r *Runner) Diff(ctx context.Context, review Review) ([]cordon.Change, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	run, err := r.previewed(ctx, review.Run)
	if err == nil {
		err = r.mayRead(ctx, run)
	}
	if err != nil || run.Preview.Expires.IsZero() {
		return []cordon.Change{}, err
	}
	changes, err := r.previews(ctx).Diff(run.ID, review.Hide)
	return changes, explainGone(run, err)
}

// Apply makes a preview's changes real, all of them or none. It refuses if a
// file that it would touch has changed since the run began.
func (r *Runner) Apply(ctx context.Context, review Review) (KeptPreview, error) {
	return r.order(ctx, review, KindApply)
}

// Undo takes back what [Runner.Apply] did, under the same rules. The preview can then be applied again.
func (r *Runner) Undo(ctx context.Context, review Review) (KeptPreview, error) {
	return r.order(ctx, review, KindUndo)
}

// Discard drops a preview. Changes that were applied remain, and can no longer be undone.
func (r *Runner) Discard(ctx context.Context, review Review) (KeptPreview, error) {
	return r.review(ctx, review, func(run trail.Run) (preview.Summary, error) {
		return r.previews(ctx).Discard(preview.Order{Run: run.ID, By: review.By, Seen: review.State, OnlyOpen: review.Ask})
	})
}

func (r *Runner) order(ctx context.Context, review Review, kind Kind) (KeptPreview, error) {
	return r.review(ctx, review, func(run trail.Run) (summary preview.Summary, err error) {
		order := preview.Order{
			Run:     run.ID,
			By:      review.By,
			Undo:    kind == KindUndo,
			Seen:    review.State,
			Hide:    review.Hide,
			Protect: review.Protect,
		}
		if review.Ask {
			order.By, err = r.approveOrder(ctx, run, order, kind)
			if err != nil {
				return summary, err
			}
		}
		return r.previews(ctx).Apply(ctx, order)
	})
}

// approveOrder returns who said yes. Nobody is asked about what would be refused anyway.
func (r *Runner) approveOrder(
	ctx context.Context, run trail.Run, order preview.Order, kind Kind,
) (by string, err error) {
	order.DryRun = true
	if _, err := r.previews(ctx).Apply(ctx, order); err != nil {
		return "", err
	}
	j := &job{redactor: redact.New(nil)}
	request := Request{
		Kind:      kind,
		Tool:      ToolRunCommand,
		Run:       run.ID,
		Args:      run.Args,
		Dir:       run.Dir,
		Workspace: run.Workspace,
		Preview:   true,
		Before: &cordon.Result{
			ID:             run.ID,
			Status:         run.Status,
			ExitCode:       run.Result.ExitCode,
			Changed:        run.Changed,
			ChangedOmitted: run.ChangedOmitted,
			Preview:        run.Preview,
			Denials:        run.Denials,
			Enforcement:    run.Enforcement,
		},
	}
	_, err = r.decide(ctx, j, request)
	return j.approver, plainRefusal(err)
}

func (r *Runner) review(
	ctx context.Context, review Review, act func(trail.Run) (preview.Summary, error),
) (KeptPreview, error) {
	if err := r.usable(); err != nil {
		return KeptPreview{}, err
	}
	run, err := r.previewed(ctx, review.Run)
	if err != nil {
		return KeptPreview{}, err
	}
	if run.Preview.Expires.IsZero() {
		return KeptPreview{Run: run.ID, Workspace: run.Workspace, State: "empty", Preview: *run.Preview}, nil
	}
	summary, err := act(run)
	return KeptPreview(summary), explainGone(run, err)
}

func (r *Runner) previewed(ctx context.Context, id string) (trail.Run, error) {
	run, err := r.recorded(ctx, id, cordon.GateArguments)
	if err != nil {
		if run, found := r.outlived(ctx, id); found {
			return run, nil
		}
	}
	switch {
	case err != nil:
	case !run.Previewed:
		err = cordon.GateArguments.Refuse("`cordon run --preview` makes one", "run %s was not a preview", run.ID)
	case run.Limit == cordon.LimitPreview:
		err = cordon.GateArguments.Refuse("raise max_size under [preview], and run the command again",
			"the changes of run %s were over the limit, and were dropped", run.ID)
	case run.Preview == nil:
		err = cordon.GateArguments.Refuse("`cordon show "+run.ID+"` has more",
			"run %s has no preview: its status is %s", run.ID, run.Status)
	}
	return run, err
}

// outlived stands in for the record of a run whose preview is still kept, as after a corrupt trail was set aside.
func (r *Runner) outlived(ctx context.Context, id string) (run trail.Run, found bool) {
	kept, found := r.previews(ctx).Find(id)
	if !found {
		return run, false
	}
	if _, err := r.trail().Run(ctx, kept.Run); !errors.Is(err, trail.ErrNoRun) {
		return run, false // the ID is ambiguous, or the trail cannot be read
	}
	run.ID, run.Workspace, run.Previewed, run.Preview = kept.Run, kept.Workspace, true, &kept.Preview
	return run, true
}

func explainGone(run trail.Run, err error) error {
	if !errors.Is(err, preview.ErrGone) {
		return err
	}
	why := "has expired, or made way for newer ones"
	hint := "`cordon previews` lists those that are kept; [preview] in the config sets for how long"
	if slices.ContainsFunc(run.PreviewEvents, func(e trail.PreviewEvent) bool { return e.Action == "discard" }) {
		why, hint = "was discarded", "run the command again to get a new one"
	}
	if run.ElevatedBy != "" {
		why, hint = "was discarded when it was elevated", fmt.Sprintf("run %s has taken its place", run.ElevatedBy)
	}
	return cordon.GateArguments.Refuse(hint, "the preview of run %s %s", run.ID, why)
}
