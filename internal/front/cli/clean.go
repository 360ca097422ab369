package cli

import (
	"fmt"
	"io"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/host/statedir"
)

func (a *app) cleanCommand() *cobra.Command {
	var flags policyFlags
	var all bool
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
			return a.print(cleaned, func(w io.Writer) {
				fmt.Fprintf(w, "freed %.1f MiB in %s\n", float64(cleaned.Bytes)/(1<<20), plural(cleaned.Workspaces, "workspace"))
				if cleaned.InUse > 0 {
					fmt.Fprintf(w, "left %s with a run going\n", plural(cleaned.InUse, "workspace"))
				}
			})
		},
	}
	flags.addWorkspace(cmd)
	cmd.Flags().BoolVar(&all, "all", false, "do so for every workspace, and remove the scratch folders that were kept")
	return cmd
}
