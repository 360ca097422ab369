package cli

import (
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon/internal/display"
)

func (a *app) grantsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "grants", Short: "List the standing grants of all workspaces", Args: cobra.NoArgs,
		Example: "  cordon grants\n  cordon grants revoke m4qx",
		RunE: func(cmd *cobra.Command, _ []string) error {
			grants, err := a.runner(nil, nil).Grants(cmd.Context())
			if err != nil {
				return err
			}
			return a.print(grants, func(w io.Writer) {
				if len(grants) == 0 {
					fmt.Fprintln(w, "there is no standing grant")
					return
				}
				fmt.Fprintln(w, "ID\tUNTIL\tBY\tWORKSPACE\tGRANT")
				for _, g := range grants {
					fmt.Fprintf(w, "%s\t%s\t%s\t%s\t%s\n", display.Line(g.ID), localTime(g.Expires), display.Line(g.By),
						display.Word(g.Workspace), strings.Join(grantLines(g.Grant, nil), "\n\t\t\t\t"))
				}
			})
		},
	}
	cmd.AddCommand(&cobra.Command{
		Use: "revoke ID", Short: "End a standing grant; a run that has started keeps it", Example: "  cordon grants revoke m4qx",
		Args: takes(1, "the id of one grant"), ValidArgsFunction: a.completeGrants,
		RunE: func(cmd *cobra.Command, args []string) error {
			g, err := a.runner(nil, nil).Revoke(cmd.Context(), args[0], person("revoke"))
			if err != nil {
				return err
			}
			return a.print(g, func(w io.Writer) {
				fmt.Fprintf(w, "revoked %s, in %s\n", strings.Join(grantLines(g.Grant, nil), ", "), display.Word(g.Workspace))
			})
		},
	})
	return cmd
}

func (a *app) completeGrants(cmd *cobra.Command, args []string, _ string) (ids []string, _ cobra.ShellCompDirective) {
	grants, _ := a.runner(nil, nil).Grants(cmd.Context())
	for i := 0; i < len(grants) && len(args) == 0; i++ {
		ids = append(ids, cobra.CompletionWithDesc(grants[i].ID, strings.Join(grantLines(grants[i].Grant, nil), ", ")))
	}
	return ids, cobra.ShellCompDirectiveNoFileComp
}
