package cli

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/files/preview"
)

func (a *app) auditCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "audit",
		Short: "Verify, export or prune the audit trail",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return usage(cmd, "choose verify, export or prune") },
	}
	cmd.AddCommand(a.verifyCommand(), a.exportCommand(), a.pruneCommand())
	return cmd
}

func (a *app) exportCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "export",
		Short:   "Print every event as JSON Lines, oldest first; with --json, as one array",
		Args:    cobra.NoArgs,
		Example: `  cordon audit export | jq 'select(.kind == "approval")'`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			buffered := bufio.NewWriter(os.Stdout)
			var out io.Writer = buffered
			if isTerminal(os.Stdout) {
				out = printableJSON{out}
			}
			if !a.json {
				return errors.Join(a.trail().Export(cmd.Context(), out), buffered.Flush())
			}
			array := &jsonArray{out: out, next: "["}
			if err := a.trail().Export(cmd.Context(), array); err != nil {
				return err
			}
			return errors.Join(array.close(), buffered.Flush())
		},
	}
}

// A jsonArray joins documents that come one to a write.
type jsonArray struct {
	out  io.Writer
	next string
}

func (j *jsonArray) Write(line []byte) (int, error) {
	_, err := fmt.Fprintf(j.out, "%s%s", j.next, bytes.TrimSpace(line))
	j.next = ",\n"
	return len(line), err
}

func (j *jsonArray) close() error {
	end := "]\n"
	if j.next == "[" {
		end = "[]\n"
	}
	_, err := io.WriteString(j.out, end)
	return err
}

func (a *app) pruneCommand() *cobra.Command {
	var olderThan string
	cmd := &cobra.Command{
		Use:     "prune",
		Short:   "Remove old records, so that the rest still verifies",
		Args:    cobra.NoArgs,
		Example: "  cordon audit export >trail.jsonl && cordon audit prune --older-than 30d",
		RunE: func(cmd *cobra.Command, _ []string) error {
			age, err := textfmt.ParseDuration(olderThan)
			if err != nil {
				return usage(cmd, "--older-than: %v, such as 30d or 12h", err)
			}
			pruned, err := preview.Prune(cmd.Context(), a.trail(), time.Now().Add(-age))
			if err != nil {
				return err
			}
			return a.print(pruned, func(w io.Writer) {
				fmt.Fprintf(w, "pruned %s\n", plural(pruned.Events, "event"))
				if pruned.StoppedAt != "" {
					fmt.Fprintf(w, "stopped at run %s, which is going or has a preview that is kept\n", textfmt.Word(pruned.StoppedAt))
				}
			})
		},
	}
	cmd.Flags().StringVar(&olderThan, "older-than", "90d", "remove what is older than this `DURATION`")
	return cmd
}
