package cli

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
)

// spanFlags choose the runs from some point on.
type spanFlags struct {
	policyFlags
	since string
}

// add lets a command that takes one run take a span instead.
func (f *spanFlags) add(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.since, "since", "", "take this `RUN|TIME` and all later runs in the workspace together")
	cmd.Flags().StringVar(&f.workspace, "workspace", "", "the `DIR` for --since TIME (default: the current folder)")
	_ = cmd.MarkFlagDirname("workspace")
	cmd.Example += fmt.Sprintf("\n  cordon %s --since k3v9\n  cordon %[1]s --since 30m", cmd.Name())
	cmd.Args = func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("since") == (len(args) > 0) || len(args) > 1 {
			return errors.New("give the id of one run, or --since")
		}
		return nil
	}
}

func (f *spanFlags) addToList(cmd *cobra.Command) {
	cmd.Flags().StringVar(&f.since, "since", "", "list only this `RUN|TIME` and later runs")
	cmd.Flags().StringVar(&f.workspace, "workspace", "", "list only the runs in this `DIR`")
	_ = cmd.MarkFlagDirname("workspace")
}

// start returns the run or else the time that --since names. Nobody means an ID by a time as short as 2h.
func (f *spanFlags) start(cmd *cobra.Command, a *app) (run trail.Run, at time.Time, err error) {
	const shortID = 4
	at, isTime := pastTime(f.since)
	if isTime && len(f.since) < shortID {
		return run, at, nil
	}
	run, err = a.trail().Run(cmd.Context(), f.since)
	switch {
	case isTime && err == nil:
		err = usage(cmd, "--since: %q is a time and also starts the id %s; give that whole id, or \"%[1]s ago\"",
			f.since, run.ID)
	case isTime:
		return trail.Run{}, at, nil
	case errors.Is(err, trail.ErrNoRun):
		err = usage(cmd, "--since: %.80q is neither one run's id nor a past time, such as 30m, 09:00 or '2020-01-31 09:00'",
			f.since)
	}
	return run, at, err
}

func (f *spanFlags) review(cmd *cobra.Command, a *app, args []string) (runner.Review, error) {
	review := runner.Review{By: person(cmd.Name())}
	var run trail.Run
	var err error
	if len(args) > 0 {
		review.Run = args[0]
	} else {
		run, review.Since, err = f.start(cmd, a)
		review.Run, review.Later = run.ID, run.ID != ""
	}
	switch {
	case err != nil:
	case !review.Since.IsZero():
		review.Workspace = f.workspaceDir()
	case f.workspace != "" && f.workspaceDir() != run.Workspace:
		err = usage(cmd, "--workspace goes with --since TIME, as a run has its own")
	}
	return review, err
}

// runs returns those to list, newest first.
func (f *spanFlags) runs(cmd *cobra.Command, a *app, limit int) ([]trail.Run, error) {
	filter := trail.Filter{Limit: limit}
	if cmd.Flags().Changed("workspace") {
		filter.Workspace = f.workspaceDir()
	}
	if !cmd.Flags().Changed("since") {
		return a.trail().Search(cmd.Context(), filter)
	}
	first, at, err := f.start(cmd, a)
	if err != nil {
		return nil, err
	}
	filter.Since = at
	if first.ID != "" {
		filter.Since = first.Time
	}
	return a.trail().Search(cmd.Context(), filter)
}

// filesOf is a run's cell in a list.
func filesOf(run trail.Run) string {
	var counted cordon.Preview
	var notes []string
	switch undo := run.Undo; {
	case run.Preview != nil:
		counted, notes = *run.Preview, []string{"preview"}
	case undo != nil:
		counted = countsOf(undo)
		if !undo.Saved {
			notes = []string{"not saved"}
		}
	}
	for _, e := range slices.Backward(run.PreviewEvents) {
		if e.Outcome != trail.PreviewDone || e.Action != "undo" && e.Action != "apply" {
			continue
		}
		if e.Action == "undo" {
			notes = append(notes, "undone")
		} else if run.Previewed {
			notes = append(notes, "applied")
		}
		break
	}
	if counted.Added+counted.Changed+counted.Deleted+counted.Renamed > 0 {
		notes = slices.Insert(notes, 0, counts(counted))
	}
	if len(notes) == 0 {
		return "-"
	}
	return strings.Join(notes, "; ")
}

func countsOf(undo *cordon.Undo) cordon.Preview {
	return cordon.Preview{Added: undo.Added, Changed: undo.Changed, Deleted: undo.Deleted, Renamed: undo.Renamed}
}

func undoLines(undo *cordon.Undo) (lines []string) {
	if undo == nil {
		return nil
	}
	if undo.Saved || countsOf(undo) != (cordon.Preview{}) {
		lines = append(lines, counts(countsOf(undo)))
	}
	if !undo.Saved {
		lines = append(lines, "not saved whole: "+textfmt.Line(undo.Reason))
	}
	if len(undo.LeftOut) > 0 {
		lines = append(lines, leftOut(undo.LeftOut))
	}
	return lines
}

func leftOut(names []string) string {
	return "left out, and not restored: " + textfmt.Some(lines(names), 10)
}

// noteMissing says what a diff lacks.
func noteMissing(kept runner.KeptPreview) {
	if len(kept.LeftOut) > 0 {
		notice("%s", leftOut(kept.LeftOut))
	}
	if kept.Unsaved != "" {
		notice("this may not be all, as %s", textfmt.Line(kept.Unsaved))
	}
}

// explainUnsaved is silent where the person has chosen a way of running that never saves.
func explainUnsaved(result *cordon.Result) {
	undo := result.Undo
	if undo != nil && !undo.Saved && countsOf(undo) != (cordon.Preview{}) {
		notice("this run cannot be undone: %s", textfmt.Line(undo.Reason))
	}
}
