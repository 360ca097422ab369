package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
)

func (a *app) virtualCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "virtual",
		Short:   "Set up the virtual backend",
		Example: "  cordon virtual setup",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return usage(cmd, "choose setup") },
	}
	cmd.AddCommand(&cobra.Command{
		Use:     "setup",
		Short:   "Get a WASI CPython with your npm, check its hash and compile it",
		Args:    cobra.NoArgs,
		Example: "  cordon virtual setup\n  cordon run --backend virtual -- python3 -c 'print(1)'",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if a.full.SetUpPython == nil {
				return a.handOver(cmd)
			}
			path, err := a.full.SetUpPython(cmd.Context(), trail.DefaultDir())
			if err != nil {
				return err
			}
			return a.print(map[string]string{"python": path}, func(w io.Writer) {
				fmt.Fprintf(w, "Python is ready, at %s\n", textfmt.Word(path))
			})
		},
	})
	return cmd
}
