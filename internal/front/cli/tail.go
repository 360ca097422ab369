package cli

import (
	"errors"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/runner"
)

func (a *app) tailCommand() *cobra.Command {
	var size string
	var t runner.Tail
	cmd := &cobra.Command{
		Use:   "tail RUN [FILE]",
		Short: "Print the end of a run's output, or of a file in its folder",
		Long: `Print the end of a run's stored output, or of a file in its folder.

FILE starts at the run's workspace or scratch folder. No path or link leads out of it.`,
		Example: `  cordon tail k3v9
  cordon tail k3v9 --stream stderr
  cordon tail k3v9 build.log --max-bytes 64KiB`,
		Args: func(_ *cobra.Command, args []string) error {
			if len(args) == 0 || len(args) > 2 || slices.Contains(args[1:], "") {
				return errors.New("give the id of one run, and a file if you like")
			}
			return nil
		},
		ValidArgsFunction: a.completeRuns(false),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			t.MaxBytes, err = textfmt.ParseSize(size)
			if err != nil || t.MaxBytes == 0 {
				return usage(cmd, "--max-bytes: %.80q is not a size of at least one byte, such as 4096 or 64KiB", size)
			}
			t.Run = args[0]
			if len(args) == 2 {
				t.File = args[1]
			}
			c, err := a.loadFor(cmd.Context(), t.Run, &policyFlags{})
			if err != nil {
				return err
			}
			t.Hide = c.Policy.Files.Hide
			log, err := a.runner(c, newSession(true)).Tail(cmd.Context(), t)
			if err != nil {
				return err
			}
			if a.json {
				return writeJSON(os.Stdout, log)
			}
			if isTerminal(os.Stdout) {
				log.Tail = textfmt.Lines(log.Tail)
			}
			_, err = io.WriteString(os.Stdout, log.Tail)
			return err
		},
	}
	cmd.Flags().StringVar(&size, "max-bytes", "4KiB", "print at most this `SIZE`, up to 16MiB")
	cmd.Flags().StringVar(&t.Stream, "stream", "", "`NAME` of one stream, stdout or stderr (default: one after the other)")
	return cmd
}
