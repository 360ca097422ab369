package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
)

func (a *app) runsCommand() *cobra.Command {
	var limit int
	var span spanFlags
	cmd := &cobra.Command{
		Use:     "runs",
		Short:   "List runs, newest first",
		Args:    cobra.NoArgs,
		Example: "  cordon runs\n  cordon runs --since 1h --workspace .\n  cordon runs --limit 0 --json",
		RunE: func(cmd *cobra.Command, _ []string) error {
			runs, err := span.runs(cmd, a, limit)
			if err != nil {
				return err
			}
			return a.print(runs, func(w io.Writer) {
				fmt.Fprintln(w, "RUN\tSTARTED\tOUTCOME\tDENIALS\tFILES\tCOMMAND")
				for _, run := range runs {
					denials := fmt.Sprint(len(run.Denials) + len(run.Unlisted.Denials))
					if n := len(run.Background.Denials); n > 0 {
						denials += fmt.Sprintf(", %d in the background", n)
					}
					if !run.OfferExpires.IsZero() {
						denials += ", can elevate"
					}
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\t%s\n",
						textfmt.Line(run.ID), localTime(run.Time), outcome(run), denials, filesOf(run), brief(run))
				}
			})
		},
	}
	cmd.Flags().IntVarP(&limit, "limit", "n", 100, "list at most `N` runs; 0 lists all")
	span.addToList(cmd)
	return cmd
}

func localTime(t time.Time) string { return t.Local().Format(time.DateTime) }

func brief(run trail.Run) string {
	if run.Script != nil {
		return textfmt.Shorten("skill "+textfmt.Words(run.Script.Call), 60)
	}
	return textfmt.Shorten(textfmt.Words(run.Args), 60)
}

func outcome(run trail.Run) string {
	switch {
	case run.Status == cordon.StatusExited:
		return fmt.Sprintf("exited %d", *run.ExitCode)
	case run.Status == cordon.StatusSignaled:
		return "signaled " + run.Signal
	case run.Limit != "":
		return "over limit on " + string(run.Limit)
	}
	return strings.ReplaceAll(string(run.Status), "_", " ")
}

func (a *app) showCommand() *cobra.Command {
	return &cobra.Command{
		Use:               "show RUN",
		Short:             "Show one run: its denials, its changes and its stored output",
		Example:           "  cordon show k3v9x2mq7aab\n  cordon show k3v9 --json",
		Args:              takes(1, "the id of one run"),
		ValidArgsFunction: a.completeRuns(false),
		RunE: func(cmd *cobra.Command, args []string) error {
			run, err := a.trail().Run(cmd.Context(), args[0])
			if errors.Is(err, trail.ErrNoRun) {
				return cordon.GateArguments.Refuse("`cordon runs` lists them", "no single run has the id %q", args[0])
			}
			if err != nil {
				return err
			}
			return a.print(run, func(w io.Writer) { describeRun(w, run) })
		},
	}
}

func describeRun(w io.Writer, run trail.Run) {
	rows(w, "run", run.ID)
	if s := run.Script; s != nil {
		rows(w, "skill", textfmt.Words(s.Call))
		if s.Grant != "" {
			rows(w, "skill's grant", textfmt.Line(fmt.Sprintf("%s, digest %.12s", s.Grant, s.Digest)))
		}
	}
	if run.Script == nil || !slices.Equal(run.Args, run.Script.Call) {
		rows(w, "command", textfmt.Words(run.Args))
	}
	rows(w, "in", textfmt.Word(run.Dir))
	if run.Policy != nil && run.Policy.Sandbox != "" {
		rows(w, "sandbox", textfmt.Word(run.Policy.Sandbox))
	}
	rows(w, "started", localTime(run.Time))
	rows(w, "outcome", outcome(run))
	if run.Error != nil {
		rows(w, "reason", textfmt.Line(run.Error.Error()))
	}
	if run.ExitCode != nil {
		rows(w, "used",
			fmt.Sprintf("%d ms, %d ms of CPU, %d MiB", run.Usage.WallMS, run.Usage.CPUMS, run.Usage.MaxRSSBytes>>20))
	}
	for _, link := range [][2]string{{"elevates", run.Elevates}, {"replays", run.Replays}, {"kept as", run.Kept}} {
		if link[1] != "" {
			rows(w, link[0], textfmt.Word(link[1]))
		}
	}
	grantRows := func(label string, grant *cordon.Grant) {
		if grant != nil {
			rows(w, label, grantLines(*grant, nil)...)
		}
	}
	grantRows("standing grants", run.Standing)
	grantRows("granted", run.Grant)
	grantRows("granted in place", run.Granted)
	rows(w, "not guaranteed", textfmt.Strings(run.Enforcement.Missing)...)
	activityRows(w, "", commandActivity(run))
	activityRows(w, " in the background", run.Background)
	rows(w, "hint", lines(run.Hints)...)
	rows(w, "logs", logLines(run.Logs)...)
	rows(w, "changed", some(words(run.Changed), 50, run.ChangedOmitted)...)
	rows(w, "set aside", words(run.SetAside)...)
	if run.Previewed {
		rows(w, "preview", previewLines(run)...)
	} else {
		rows(w, "undo", slices.Concat(undoLines(run.Undo), previewLines(run))...)
	}
	grantRows("needs", run.Elevation)
	for _, approval := range run.Approvals {
		what := subject(approval.Grant, approval.Kind, approval.Tool, run.Previewed)
		by := textfmt.Line(approval.By)
		switch {
		case approval.Refusal != nil && by != "":
			rows(w, "denied by", by+": "+what)
		case approval.Refusal != nil:
			rows(w, "not approved", what+": "+textfmt.Line(approval.Refusal.Message))
		case approval.Until.IsZero():
			rows(w, "approved by", by+": "+what)
		default:
			rows(w, "approved by", by+": "+what+", until "+localTime(approval.Until))
		}
	}
	if run.ElevatedBy != "" {
		rows(w, "elevated as", run.ElevatedBy)
	} else if !run.OfferExpires.IsZero() {
		rows(w, "next", "cordon elevate "+run.ID+", until "+localTime(run.OfferExpires))
	}
	if run.OutputDropped {
		rows(w, "output", "no longer stored")
	}
	if run.Stdout != "" {
		rows(w, "stdout", outputLines(run.Stdout)...)
	}
	if run.Stderr != "" {
		rows(w, "stderr", outputLines(run.Stderr)...)
	}
}

func (a *app) completeRuns(onOffer bool) cobra.CompletionFunc {
	return func(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
		runs, _ := a.trail().Runs(cmd.Context(), 50)
		for _, run := range runs {
			if len(args) == 0 && (!onOffer || !run.OfferExpires.IsZero()) {
				ids = append(ids, cobra.CompletionWithDesc(run.ID, brief(run)))
			}
		}
		return ids, cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
	}
}
