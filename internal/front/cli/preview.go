package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/runner"
)

func (a *app) previewCommands() []*cobra.Command {
	return []*cobra.Command{
		a.previewsCommand(), a.diffCommand(),
		a.reviewCommand("apply", "Make a preview's changes real, or take back an undo", (*runner.Runner).Apply),
		a.reviewCommand("undo", "Take back what a run did to files, all of it or none", (*runner.Runner).Undo),
		a.reviewCommand("discard", "Drop a preview, or what a run saved; the files stay", (*runner.Runner).Discard),
	}
}

// tidyPreviews comes first in every command, so that none sees half an apply.
func (a *app) tidyPreviews(ctx context.Context) {
	t := trail.New(trail.DefaultDir(), trail.Options{})
	defer t.Close()
	recovered, err := preview.NewStore(ctx, t, nil).Tidy()
	for _, r := range recovered {
		notice("the %s of run %s was interrupted, and is now %s", r.Action, r.Run, r.Outcome)
		if len(r.Left) > 0 {
			notice("look at what is left as %s", textfmt.Words(r.Left))
		}
	}
	if err != nil {
		notice("%s; mend that, or leave the files as they are with `cordon discard RUN`", textfmt.Line(err.Error()))
	}
}

// review has what the policy in force closes, which may be more than the run's did.
func (a *app) review(cmd *cobra.Command, args []string, span *spanFlags) (runner.Review, error) {
	review, err := span.review(cmd, a, args)
	if err != nil || cmd.Name() == "discard" {
		return review, err
	}
	// The preview knows its workspace even if the run is no longer on record.
	kept, _ := preview.NewStore(cmd.Context(), a.trail(), nil).Find(review.Run)
	c, err := a.loadFor(cmd.Context(), review.Run, &policyFlags{workspace: cmp.Or(kept.Workspace, review.Workspace)})
	if err == nil {
		review.Hide, review.Protect, review.Mask = c.Policy.Files.Hide, c.Policy.Files.Protect, c.Policy.Files.Mask
	}
	return review, err
}

func (a *app) reviewCommand(
	name, short string, act func(*runner.Runner, context.Context, runner.Review) (runner.KeptPreview, error),
) *cobra.Command {
	var span spanFlags
	cmd := &cobra.Command{
		Use:               name + " RUN",
		Short:             short,
		Example:           "  cordon " + name + " k3v9",
		Args:              takes(1, "the id of one run"),
		ValidArgsFunction: a.completeChanged,
		RunE: func(cmd *cobra.Command, args []string) error {
			review, err := a.review(cmd, args, &span)
			if err != nil {
				return err
			}
			// A signal then rolls back at once, and leaves nothing for the next command.
			ctx, stop := signal.NotifyContext(cmd.Context(), endingSignals()...)
			defer stop()
			kept, err := act(a.runner(nil, nil), ctx, review)
			if err != nil {
				return err
			}
			return a.print(kept, func(w io.Writer) {
				fmt.Fprintln(w, reviewed(kept, review))
				if len(kept.LeftOut) > 0 && name != "discard" {
					fmt.Fprintln(w, leftOut(kept.LeftOut))
				}
			})
		},
	}
	if name != "discard" {
		span.add(cmd)
	}
	return cmd
}

func reviewed(k runner.KeptPreview, review runner.Review) string {
	what, again := "run "+k.Run, k.Run
	if review.Later || !review.Since.IsZero() {
		what, again = plural(len(k.Runs), "run"), "--since "+k.Run
	}
	switch {
	case k.State == "empty" && again != k.Run:
		return "no run since then has changes in " + textfmt.Word(k.Workspace)
	case k.State == "empty" && len(k.LeftOut) > 0:
		return what + " changed nothing that is saved"
	case k.State == "empty":
		return what + " changed nothing in the workspace"
	case k.State == "applied":
		return fmt.Sprintf("applied: %s; to take it back, until %s: cordon undo %s",
			counts(k.Preview), localTime(k.Expires), again)
	case k.State == "open" && len(k.Runs) > 0:
		return fmt.Sprintf("undid %s: %s; to take that back: cordon apply %s", what, counts(k.Preview), again)
	case k.State == "open":
		return fmt.Sprintf("undone in %s; what the run did elsewhere or on the network is not", textfmt.Word(k.Workspace))
	case len(k.Runs) > 0:
		return "discarded what run " + k.Run + " saved; the files stay as they are"
	}
	return "discarded the preview of run " + k.Run + "; what it did outside the workspace or on the network is not undone"
}

func (a *app) previewsCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "previews",
		Short:   "List the previews that can be applied or undone, newest first",
		Args:    cobra.NoArgs,
		Example: "  cordon previews --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			all, err := a.runner(nil, nil).Previews(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(all, func(w io.Writer) {
				if len(all) == 0 {
					fmt.Fprintln(w, "no preview is kept")
					return
				}
				fmt.Fprintln(w, "RUN\tSTATE\tUNTIL\tWORKSPACE\tCHANGES")
				for _, k := range all {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n",
						k.Run, k.State, localTime(k.Expires), textfmt.Word(k.Workspace), counts(k.Preview))
				}
			})
		},
	}
}

func (a *app) completeChanged(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	all, _ := a.runner(nil, nil).Previews(cmd.Context())
	for i := 0; i < len(all) && len(args) == 0; i++ {
		ids = append(ids, cobra.CompletionWithDesc(all[i].Run, all[i].State+", "+counts(all[i].Preview)))
	}
	runs, _ := a.trail().Runs(cmd.Context(), 50)
	for _, run := range runs {
		if len(args) == 0 && run.Undo != nil && run.Undo.Saved {
			ids = append(ids, cobra.CompletionWithDesc(run.ID, brief(run)))
		}
	}
	return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func counts(p cordon.Preview) string {
	var parts []string
	for i, n := range []int{p.Added, p.Changed, p.Deleted, p.Renamed} {
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", []string{"added", "changed", "deleted", "renamed"}[i]))
		}
	}
	return cmp.Or(strings.Join(parts, ", "), "no changes")
}

func explainPreview(result *cordon.Result) {
	switch p := result.Preview; {
	case p == nil:
		return
	case result.Limit == cordon.LimitPreview:
		notice("its changes were dropped, and the workspace is as it was")
	case p.Expires.IsZero():
		notice("preview: no changes to the workspace")
	default:
		notice("preview: %s; see: cordon diff %s; to make it real: cordon apply %[2]s", counts(*p), result.ID)
	}
	outside := slices.ContainsFunc(result.Changed, func(path string) bool {
		return filepath.IsAbs(path) && !strings.Contains(path, "/.git/")
	})
	if outside || len(result.Connections) > 0 {
		notice("what it did outside the workspace or on the network is real, and is not undone")
	}
}

func previewLines(run trail.Run) (lines []string) {
	if run.Preview != nil {
		view := "an overlay"
		if run.Preview.View == "copy" {
			view = "a copy"
		}
		lines = append(lines, counts(*run.Preview)+", on "+view)
	}
	for _, e := range run.PreviewEvents {
		line := localTime(e.Time) + " " + e.Action + " " + e.Outcome
		if e.Cause == preview.CauseElevation {
			line += " for its elevation"
		}
		if e.By != "" {
			line += ", by " + e.By
		}
		if e.Reason != "" {
			line += ": " + e.Reason
		}
		lines = append(lines, textfmt.Line(line))
	}
	return lines
}
