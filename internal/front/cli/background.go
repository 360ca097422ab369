package cli

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
)

func nameAndRun(_ *cobra.Command, args []string) error {
	if len(args) == 0 || len(args) > 2 || slices.Contains(args, "") {
		return errors.New("give the name of one sandbox, and the id of a run in it if you like")
	}
	return nil
}

func (a *app) sandboxLogsCommand() *cobra.Command {
	var f policyFlags
	cmd := &cobra.Command{
		Use:               "logs NAME [RUN]",
		Short:             "Show what background processes have printed, and what was denied them",
		Example:           "  cordon sandbox logs dev\n  cordon sandbox logs dev k3v9 --json",
		Args:              nameAndRun,
		ValidArgsFunction: a.completeSandboxes,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.background(cmd, f.workspaceDir(), args, false)
		},
	}
	f.addWorkspace(cmd)
	return cmd
}

// background reports on one run in a sandbox, or on all that have processes and the latest that had.
func (a *app) background(cmd *cobra.Command, dir string, args []string, stop bool) error {
	ctx := cmd.Context()
	s, found := a.findSandbox(ctx, dir, args[0])
	if !found {
		return noSandbox(args[0])
	}
	s = a.withRuns(ctx, s)
	if len(args) == 2 {
		if run, err := a.trail().Run(ctx, args[1]); err == nil && run.Policy != nil && run.Policy.Sandbox != s.Name {
			return usage(cmd, "run %s was not in the sandbox %s", run.ID, s.Name)
		}
		s.Runs = args[1:]
	} else {
		// A server that failed as it started is what most people come for.
		const latest = 3
		s.Runs = slices.Concat(s.Ended[max(len(s.Ended)-latest, 0):], s.Runs)
	}
	f := policyFlags{workspace: s.Workspace}
	f.inherit(s)
	// A stop goes ahead with settings that no longer load, but they might have closed the output.
	c, unloaded := a.load(ctx, &f)
	if unloaded != nil && !stop {
		return unloaded
	}
	r := a.runner(nil, nil)
	if unloaded == nil {
		r = a.runner(c, &session{})
	}
	r.Backend = a.backend(nil)
	act, reports := r.Background, []cordon.Background{}
	if stop {
		act = r.StopBackground
	}
	for _, id := range s.Runs {
		report, err := act(ctx, id)
		if err != nil {
			return err
		}
		if unloaded != nil {
			report.Output = ""
		}
		reports = append(reports, report)
	}
	return a.print(reports, func(w io.Writer) {
		if len(reports) == 0 {
			fmt.Fprintln(w, "nothing is running in "+s.Name)
		}
		for _, report := range reports {
			describeBackground(w, report)
		}
	})
}

func describeBackground(w io.Writer, b cordon.Background) {
	state := "ended"
	if b.Running {
		state = "running"
	}
	if b.Limit != "" {
		state += " at the limit on " + string(b.Limit)
	}
	rows(w, "run", b.Run+", "+state)
	rows(w, "blocked", denialLines(b.Denials)...)
	rows(w, "connected", some(connectionLines(b.Connections), 50, 0)...)
	rows(w, "requested", some(requestLines(b.Requests), 50, 0)...)
	rows(w, "changed", some(words(b.Changed), 50, 0)...)
	rows(w, "set aside", words(b.SetAside)...)
	if b.Output != "" {
		rows(w, "output", outputLines(b.Output)...)
	}
}

// outputLines makes a command's output fit for a table.
func outputLines(text string) []string {
	return strings.Split(strings.ReplaceAll(strings.TrimSuffix(textfmt.Lines(text), "\n"), "\t", "    "), "\n")
}
