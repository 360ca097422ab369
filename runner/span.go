package runner

import (
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A selection is the runs that a [Review] is about.
type selection struct {
	// first is the run that was named, or else the oldest. It has no ID if there is none.
	first trail.Run
	// isPreview is set for one preview. Otherwise members has the runs that have something saved, oldest first.
	isPreview bool
	members   []preview.Member
	runs      map[string]trail.Run
	// unsaved is the first run whose changes are not kept, and leftOut is from those that changed nothing else.
	unsaved *cordon.Refusal
	leftOut []string
}

func (review Review) isSpan() bool { return review.Later || !review.Since.IsZero() }

// selected finds the runs of a review.
func (r *Runner) selected(ctx context.Context, review Review) (s selection, err error) {
	if err := r.usable(); err != nil {
		return s, err
	}
	if review.Since.IsZero() == (review.Run == "") && review.isSpan() {
		return s, cordon.GateArguments.Refuse("set Run and Later, or Since and Workspace", "a span needs one start")
	}
	filter := trail.Filter{Since: review.Since}
	switch {
	case review.Since.IsZero():
		s.first, err = r.reviewed(ctx, review.Run, review.Later)
		filter.Since, filter.Workspace = s.first.Time, s.first.Workspace
	case review.Workspace == "":
		err = cordon.GateArguments.Refuse("set Workspace", "a span from a time needs a workspace")
	default:
		s.first.Workspace = access.Workspace(cordon.Policy{Workspace: review.Workspace, Host: r.Host})
		filter.Workspace = s.first.Workspace
	}
	s.isPreview = s.first.Previewed && !review.isSpan()
	if err != nil || s.isPreview {
		return s, err
	}
	runs := []trail.Run{s.first}
	if review.isSpan() {
		runs, err = r.runsSince(ctx, filter, s.first.ID)
	}
	if s.first.ID == "" && len(runs) > 0 {
		s.first = runs[0]
	}
	s.runs = map[string]trail.Run{}
	store := r.previews(ctx)
	for _, run := range runs {
		if len(review.Only) > 0 && !slices.Contains(review.Only, run.ID) {
			continue
		}
		if run.ExitCode == nil && run.Policy == nil {
			run = r.withPolicy(ctx, run)
		}
		s.runs[run.ID] = run
		s.add(run, store, review.isSpan())
	}
	if err == nil && review.isSpan() {
		err = r.noteRunsBelow(ctx, &s, filter)
	}
	return s, err
}

// noteRunsBelow names the runs that a span leaves out because they had a subdirectory as their workspace.
func (r *Runner) noteRunsBelow(ctx context.Context, s *selection, span trail.Filter) error {
	runs, err := r.trail().Search(ctx, trail.Filter{Since: span.Since})
	for _, run := range runs {
		below, isBelow := strings.CutPrefix(run.Workspace, span.Workspace+"/")
		action, _ := lastOrder(run)
		if isBelow && run.Undo != nil && action != "undo" {
			s.leftOut = append(s.leftOut, "run "+run.ID+" in the workspace "+below)
		}
	}
	return r.unreadable(ctx, err)
}

func (r *Runner) withPolicy(ctx context.Context, listed trail.Run) trail.Run {
	if run, err := r.trail().Run(ctx, listed.ID); err == nil {
		return run
	}
	return listed
}

// runsSince returns the oldest first. from, if set, is the run to start at.
func (r *Runner) runsSince(ctx context.Context, filter trail.Filter, from string) ([]trail.Run, error) {
	runs, err := r.trail().Search(ctx, filter)
	if err != nil {
		return nil, r.unreadable(ctx, err)
	}
	slices.Reverse(runs)
	start := slices.IndexFunc(runs, func(run trail.Run) bool { return run.ID == from })
	if from != "" && start < 0 {
		// Its row has the time at which it was accepted, or a clock has been set back.
		filter.Since = filter.Since.AddDate(0, 0, -1)
		runs, err = r.trail().Search(ctx, filter)
		slices.Reverse(runs)
		start = slices.IndexFunc(runs, func(run trail.Run) bool { return run.ID == from })
	}
	if from != "" && start < 0 && err == nil {
		return nil, cordon.GateArguments.Refuse("give a time", "run %s is not among those of its workspace", from)
	}
	return runs[max(start, 0):], r.unreadable(ctx, err)
}

func (s *selection) add(run trail.Run, store *preview.Store, inSpan bool) {
	ended := run.ExitCode != nil && run.Left != cordon.LeftRunning
	action, ordered := lastOrder(run)
	switch {
	case run.Previewed:
		_, kept := store.Find(run.ID)
		if kept && ordered {
			s.members = append(s.members, preview.Member{Run: run.ID, Applied: appliedAt(run)})
		} else if action == "apply" {
			s.noteUnsaved(goneRefusal(run))
		}
	case store.IsSaved(run.ID):
		s.members = append(s.members, preview.Member{Run: run.ID, Ended: ended})
	case action == "undo" && inSpan:
	default:
		s.addUnkept(run)
	}
}

// addUnkept is for a run of which the store has nothing.
func (s *selection) addUnkept(run trail.Run) {
	undo := run.Undo
	switch {
	case wasDiscarded(run):
		s.noteUnsaved(goneRefusal(run))
	case undo == nil && run.Scratch == "" && len(run.Changed) > 0:
		s.noteUnsaved(preview.NotSaved(run.ID, reasonUnsaved)) // by an earlier release
	case undo == nil && isUnknown(run):
		s.noteUnsaved(preview.NotSaved(run.ID, "it has no result, and was not observed"))
	case undo == nil:
	case !undo.Saved:
		s.noteUnsaved(preview.NotSaved(run.ID, undo.Reason))
	case total(undo) > 0:
		s.noteUnsaved(goneRefusal(run))
	default:
		s.leftOut = append(s.leftOut, undo.LeftOut...)
	}
}

// isUnknown reports whether a run may have changed files that neither a result nor a saver tells of.
func isUnknown(run trail.Run) bool {
	cutShort := run.Status == trail.StatusInterrupted || run.Status == trail.StatusRunning
	unobserved := run.Policy != nil && run.Policy.Observe == cordon.ObserveOff
	return cutShort && unobserved
}

func (s *selection) noteUnsaved(refusal *cordon.Refusal) {
	if s.unsaved == nil {
		s.unsaved = refusal
	}
}

// lastOrder returns "apply" or "undo", if either has been done to a run.
func lastOrder(run trail.Run) (action string, found bool) {
	for _, e := range run.PreviewEvents {
		if e.Outcome == trail.PreviewDone && (e.Action == "apply" || e.Action == "undo") {
			action = e.Action
		}
	}
	return action, action != ""
}

// appliedAt is when a preview was last applied by itself. A span puts it back in that same place.
func appliedAt(run trail.Run) time.Time {
	at := run.Time
	for _, e := range run.PreviewEvents {
		if e.Outcome == trail.PreviewDone && e.Action == "apply" && e.Cause == "" {
			at = e.Time
		}
	}
	return at
}

func wasDiscarded(run trail.Run) bool {
	return slices.ContainsFunc(run.PreviewEvents, func(e trail.PreviewEvent) bool { return e.Action == "discard" })
}

func goneRefusal(run trail.Run) *cordon.Refusal {
	why := "have expired, made way for newer ones, or were cleaned away"
	if wasDiscarded(run) {
		why = "were discarded"
	}
	return cordon.GateArguments.Refuse("[undo] in the config sets how much is kept, and for how long",
		"the saved changes of run %s %s", run.ID, why)
}

// explain words an error of the store.
func (s *selection) explain(err error) error {
	if gone, ok := errors.AsType[preview.Gone](err); ok {
		return goneRefusal(s.runs[gone.Run])
	}
	return err
}

// kept adds to a summary what only the audit trail knows. With no members, there is no summary.
func (s *selection) kept(summary preview.Summary) KeptPreview {
	kept := KeptPreview(summary)
	if len(s.members) == 0 {
		kept = KeptPreview{Run: s.first.ID, Workspace: s.first.Workspace, State: "empty"}
	}
	kept.LeftOut = slices.Compact(slices.Sorted(slices.Values(slices.Concat(kept.LeftOut, s.leftOut))))
	if s.unsaved != nil && kept.Unsaved == "" {
		kept.Unsaved = trimNothingChanged(s.unsaved.Message)
	}
	return kept
}

// trimNothingChanged returns the cause in a refusal's message.
func trimNothingChanged(message string) string {
	return strings.TrimPrefix(strings.TrimPrefix(message, "nothing was changed, as "), "nothing was changed: ")
}
