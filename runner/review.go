package runner

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/files/preview"
)

// A Review names a run or a span of runs, and who acts on the changes.
type Review struct {
	// Run is a result's ID, or a start of it.
	Run string
	// Later makes it a span: Run and all later runs in its workspace.
	Later bool
	// Since, in place of Run, makes it the span of the runs in Workspace from that time on.
	Since     time.Time
	Workspace string
	// Only, if not empty, limits a span to these runs, such as a [Request.Runs].
	Only []string

	// By names the person in the audit trail.
	By string
	// Ask leaves an apply or an undo to whoever approves a request for it, and refuses to discard what is applied.
	Ask bool
	// State, if set, is the [KeptPreview.State] that the person saw. An apply, an undo or
	// a discard is refused if the preview is now in another.
	State string
	// Hide and Protect add to what the run's own policy closed.
	Hide, Protect []string
	// Mask adds to what it masked. Only a diff goes by that.
	Mask []string
}

// A KeptPreview is the changes of a preview, of another run or of a span, and what can be done with them
// until they expire. A run that was no preview starts as applied, and is open once it is undone.
type KeptPreview struct {
	Run       string `json:"run"`
	Workspace string `json:"workspace"`
	// State is open, applied, discarded, empty if the run changed nothing, or
	// interrupted until an apply or an undo can be finished or rolled back.
	State string `json:"state"`
	cordon.Preview
	Size int64 `json:"size"`

	// The rest is not set for a single preview. Runs has those whose changes are counted, oldest first.
	Runs []string `json:"runs,omitempty"`
	// LeftOut is as in [cordon.Undo]. Unsaved says why the changes are not all there, and so cannot be undone.
	LeftOut []string `json:"left_out,omitempty"`
	Unsaved string   `json:"unsaved,omitempty"`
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

// Diff returns the changes of a run, or those of a span as if one run had made them.
// It counts as the tool [ToolReadLog].
func (r *Runner) Diff(ctx context.Context, review Review) ([]cordon.Change, error) {
	s, err := r.selected(ctx, review)
	if err == nil && s.first.ID != "" {
		err = r.mayRead(ctx, s.first)
	}
	switch {
	case err != nil:
		return []cordon.Change{}, err
	case s.isPreview && !s.first.Preview.Expires.IsZero():
		changes, err := r.previews(ctx).Diff(s.first.ID, review.Hide)
		return changes, explainGone(s.first, err)
	case len(s.members) > 0:
		changes, err := r.previews(ctx).DiffSaved(s.members, cordon.Files{Hide: review.Hide, Mask: review.Mask})
		return changes, s.explain(err)
	case s.unsaved != nil:
		return nil, cordon.GateArguments.Refuse("`cordon show "+s.first.ID+"` has what is known",
			"%s", trimNothingChanged(s.unsaved.Message))
	}
	return []cordon.Change{}, nil
}

// Describe returns the summary of what [Runner.Diff] shows, with what that lacks. It changes nothing.
func (r *Runner) Describe(ctx context.Context, review Review) (KeptPreview, error) {
	s, err := r.selected(ctx, review)
	if err != nil {
		return KeptPreview{}, err
	}
	if s.isPreview {
		return r.onPreview(s.first, func() (preview.Summary, error) {
			summary, found := r.previews(ctx).Find(s.first.ID)
			if !found {
				return summary, preview.ErrGone
			}
			return summary, nil
		})
	}
	var summary preview.Summary
	if len(s.members) > 0 {
		summary, err = r.previews(ctx).Describe(s.members)
	}
	return s.kept(summary), s.explain(err)
}

// Apply makes a preview's changes real, or takes back an undo: all of the changes or none.
// It refuses if a file that it would touch has changed since.
func (r *Runner) Apply(ctx context.Context, review Review) (KeptPreview, error) {
	return r.order(ctx, review, KindApply)
}

// Undo takes back what a run or a span of runs did to files, under the same rules. It refuses if any of them
// was not saved whole. It leaves alone the files that they did not change.
func (r *Runner) Undo(ctx context.Context, review Review) (KeptPreview, error) {
	return r.order(ctx, review, KindUndo)
}

// Discard drops a preview, or what one run has saved. Changes that are made remain, and can no longer be undone.
func (r *Runner) Discard(ctx context.Context, review Review) (KeptPreview, error) {
	if review.isSpan() {
		return KeptPreview{}, cordon.GateArguments.Refuse("name one run", "a span of runs cannot be discarded")
	}
	s, err := r.selected(ctx, review)
	run := s.first
	switch {
	case err != nil:
		return KeptPreview{}, err
	case s.isPreview:
		order := preview.Order{Run: run.ID, By: review.By, Seen: review.State, OnlyOpen: review.Ask}
		return r.onPreview(run, func() (preview.Summary, error) { return r.previews(ctx).Discard(order) })
	case len(s.members) == 0:
		return s.kept(preview.Summary{}), nil
	}
	kept := KeptPreview{Run: run.ID, Runs: []string{run.ID}, Workspace: run.Workspace, State: "applied"}
	if action, _ := lastOrder(run); action == "undo" {
		kept.State = "open"
	}
	if review.Ask {
		return kept, cordon.GateArguments.Refuse("a person can run: cordon discard "+run.ID,
			"run %s was no preview, and discarding it would take away the undo", run.ID)
	}
	if review.State != "" && review.State != kept.State {
		return kept, cordon.GateArguments.Refuse("look at it again, and then decide",
			"nothing was done, as run %s is now %s, and not %s", run.ID, kept.State, review.State)
	}
	kept.State = "discarded"
	return kept, s.explain(r.previews(ctx).DiscardSaved(run.ID, review.By))
}

func (r *Runner) order(ctx context.Context, review Review, kind Kind) (KeptPreview, error) {
	s, err := r.selected(ctx, review)
	if err != nil {
		return KeptPreview{}, err
	}
	order := preview.Order{
		Run:     s.first.ID,
		By:      review.By,
		Undo:    kind == KindUndo,
		Seen:    review.State,
		Hide:    review.Hide,
		Protect: review.Protect,
	}
	if review.isSpan() {
		order.Cause = preview.CauseSince
	}
	carryOut := func() (preview.Summary, error) {
		if review.Ask {
			return r.askAndCarryOut(ctx, s, order, kind)
		}
		return r.carryOut(ctx, s, order)
	}
	switch {
	case s.isPreview:
		return r.onPreview(s.first, carryOut)
	case s.unsaved != nil && (order.Undo || len(s.members) == 0):
		return KeptPreview{}, s.unsaved
	case len(s.members) == 0:
		return s.kept(preview.Summary{}), nil
	}
	summary, err := carryOut()
	s.unsaved = nil // it is no part of an apply
	return s.kept(summary), s.explain(err)
}

func (r *Runner) carryOut(ctx context.Context, s selection, order preview.Order) (preview.Summary, error) {
	if s.isPreview {
		return r.previews(ctx).Apply(ctx, order)
	}
	return r.previews(ctx).ApplySaved(ctx, s.members, order)
}

// askAndCarryOut records what came of a yes. Nobody is asked about what would be refused anyway.
func (r *Runner) askAndCarryOut(
	ctx context.Context, s selection, order preview.Order, kind Kind,
) (preview.Summary, error) {
	trial := order
	trial.DryRun = true
	summary, err := r.carryOut(ctx, s, trial)
	if err != nil {
		return preview.Summary{}, err
	}
	j, request := &job{redactor: redact.New(nil)}, orderRequest(s, summary, kind)
	if _, err := r.decide(ctx, j, request); err != nil {
		return preview.Summary{}, plainRefusal(err)
	}
	order.By = j.approver
	summary, err = r.carryOut(ctx, s, order)
	outcome := trail.CarriedOut{Request: request.ID}
	if err != nil {
		outcome.Error = &cordon.Refusal{Message: messageOf(err)}
	}
	// The outcome stands whether or not it can be recorded.
	_ = r.trail().NoteCarriedOut(context.WithoutCancel(ctx), request.Run, outcome)
	return summary, err
}

func orderRequest(s selection, summary preview.Summary, kind Kind) Request {
	run := s.first
	request := Request{
		ID:        trail.NewID(),
		Kind:      kind,
		Tool:      ToolRunCommand,
		Run:       run.ID,
		Runs:      summary.Runs,
		Args:      run.Args,
		Dir:       run.Dir,
		Workspace: run.Workspace,
		Preview:   s.isPreview,
		Before: &cordon.Result{
			ID:          run.ID,
			Status:      run.Status,
			ExitCode:    run.Result.ExitCode,
			Changed:     []string{},
			Preview:     &summary.Preview,
			Denials:     run.Denials,
			Enforcement: run.Enforcement,
		},
	}
	addChanged(request.Before, run, s, summary.Runs)
	return request
}

// addChanged lists the files that the results of some runs have, or else those of first.
func addChanged(to *cordon.Result, first trail.Run, s selection, ids []string) {
	runs := []trail.Run{first}
	if len(ids) > 0 {
		runs = nil
	}
	for _, id := range ids {
		runs = append(runs, s.runs[id])
	}
	seen := map[string]bool{}
	for _, run := range runs {
		to.ChangedOmitted += run.ChangedOmitted
		for _, path := range run.Changed {
			switch {
			case seen[path]:
			case len(to.Changed) < filetree.MaxListed:
				to.Changed = append(to.Changed, path)
			default:
				to.ChangedOmitted++
			}
			seen[path] = true
		}
	}
}

// onPreview calls act unless the preview is empty.
func (*Runner) onPreview(run trail.Run, act func() (preview.Summary, error)) (KeptPreview, error) {
	if run.Preview.Expires.IsZero() {
		return KeptPreview{Run: run.ID, Workspace: run.Workspace, State: "empty", Preview: *run.Preview}, nil
	}
	summary, err := act()
	return KeptPreview(summary), explainGone(run, err)
}

// reviewed returns the run with an ID. Unless it only starts a span, a preview must have been kept.
func (r *Runner) reviewed(ctx context.Context, id string, startsSpan bool) (trail.Run, error) {
	run, err := r.recorded(ctx, id, cordon.GateArguments)
	if err != nil && !startsSpan {
		if run, found := r.outlived(ctx, id); found {
			return run, nil
		}
	}
	switch {
	case err != nil || !run.Previewed || startsSpan:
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
	if wasDiscarded(run) {
		why, hint = "was discarded", "run the command again to get a new one"
	}
	if run.ElevatedBy != "" {
		why, hint = "was discarded when it was elevated", fmt.Sprintf("run %s has taken its place", run.ElevatedBy)
	}
	return cordon.GateArguments.Refuse(hint, "the preview of run %s %s", run.ID, why)
}
