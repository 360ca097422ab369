package cli

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/files/preview"
)

func (a *app) diffCommand() *cobra.Command {
	var summary, all bool
	var span spanFlags
	cmd := &cobra.Command{
		Use:               "diff RUN",
		Short:             "Show what a run changed, or what a preview would",
		Args:              takes(1, "the id of one run"),
		ValidArgsFunction: a.completeChanged,
		Example:           "  cordon diff k3v9\n  cordon diff k3v9 --summary\n  cordon diff k3v9 --json",
		RunE: func(cmd *cobra.Command, args []string) error {
			review, err := a.review(cmd, args, &span)
			if err != nil {
				return err
			}
			changes, err := a.runner(nil, nil).Diff(cmd.Context(), review)
			if err != nil {
				return err
			}
			kept, _ := a.runner(nil, nil).Describe(cmd.Context(), review) // the changes stand without it
			defer noteMissing(kept)
			if a.json {
				return writeJSON(os.Stdout, changes)
			}
			total, out := len(changes), bufio.NewWriter(os.Stdout)
			conflicts := slices.DeleteFunc(slices.Clone(changes), func(c cordon.Change) bool { return !c.Conflict })
			if !all {
				changes = slices.DeleteFunc(changes, preview.IsGitObject)
			}
			for _, c := range changes {
				if summary {
					fmt.Fprintln(out, preview.OneLine(c))
				} else {
					printPatch(out, preview.Unified(c))
				}
			}
			err = out.Flush()
			switch {
			case total == 0:
				notice("no changes to the workspace")
			case total > len(changes):
				notice("and %s of git's; --all lists them", plural(total-len(changes), "object"))
			}
			if len(conflicts) > 0 && kept.State == "applied" {
				notice("it cannot be undone, as %s has changed since", textfmt.Word(conflicts[0].Path))
			} else if len(conflicts) > 0 {
				notice("it cannot be applied, as %s changed since the run began", textfmt.Word(conflicts[0].Path))
			}
			return err
		},
	}
	span.add(cmd)
	cmd.Flags().BoolVar(&summary, "summary", false, "print one line for each change")
	cmd.Flags().BoolVar(&all, "all", false, "also show the objects in git's folder")
	return cmd
}

// printPatch keeps the bytes for a pipe, and escapes what a terminal would obey.
func printPatch(out io.Writer, text string) {
	if !isTerminal(os.Stdout) {
		_, _ = io.WriteString(out, text) // Flush has the error
		return
	}
	inHunks := false
	for line := range strings.Lines(text) {
		colour := map[byte]string{'+': green, '-': red, '@': cyan}[line[0]]
		inHunks = inHunks || line[0] == '@'
		if !inHunks {
			colour = bold
		}
		// Or a change of line endings would not show.
		line = textfmt.Lines(strings.ReplaceAll(strings.TrimSuffix(line, "\n"), "\r", "^M"))
		if colour != "" {
			line = paint(os.Stdout, colour, line)
		}
		fmt.Fprintln(out, line)
	}
}
