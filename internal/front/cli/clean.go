package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/host/statedir"
)

func (a *app) cleanCommand() *cobra.Command {
	var flags policyFlags
	var all, saved bool
	cmd := &cobra.Command{
		Use:     "clean",
		Short:   "Empty this workspace's private /tmp, tool caches and copies of skills",
		Args:    cobra.NoArgs,
		Example: "  cordon clean\n  cordon clean --all",
		RunE: func(cmd *cobra.Command, _ []string) error {
			if all && flags.workspace != "" {
				return usage(cmd, "give --all or --workspace, and not both")
			}
			workspace := flags.workspaceDir()
			if all {
				workspace = ""
			}
			cleaned, err := statedir.Clean(a.trail().Dir(), workspace)
			if err != nil {
				return err
			}
			if saved || all {
				runs, size, err := preview.NewStore(cmd.Context(), a.trail(), nil).CleanSaved(workspace)
				if err != nil {
					return err
				}
				cleaned.SavedRuns, cleaned.Bytes = runs, cleaned.Bytes+size
			}
			return a.print(cleaned, func(w io.Writer) {
				fmt.Fprintf(w, "freed %.1f MiB in %s\n", float64(cleaned.Bytes)/(1<<20), plural(cleaned.Workspaces, "workspace"))
				if cleaned.SavedRuns > 0 {
					fmt.Fprintf(w, "%s can no longer be undone\n", plural(cleaned.SavedRuns, "run"))
				}
				if cleaned.InUse > 0 {
					fmt.Fprintf(w, "left %s with a run going\n", plural(cleaned.InUse, "workspace"))
				}
			})
		},
	}
	flags.addWorkspace(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "do so for every workspace, with --undo, and remove the kept scratch folders")
	cmd.Flags().BoolVar(&saved, "undo", false, "also drop what its runs saved for an undo")
	return cmd
}
