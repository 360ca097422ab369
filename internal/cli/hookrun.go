package cli

import (
	"fmt"
	"os"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/display"
	"github.com/cordon-run/cordon/internal/paths"
)

// hookRunCommand is run as a hook calls it. Its words are for a model, and no
// flag can follow the "--" up to which an agent has been told to allow it.
func (a *app) hookRunCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use: "run [flags] -- WORKSPACE TEXT", Short: "Run an agent's shell text confined", Hidden: true,
		Args: takes(2, "a workspace and shell text"),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.workspace = args[0]
			a.enter(cmd, &f)
			_ = cmd.Flags().Set("ask", "false") // an agent's terminal is the model's to type at
			var denied cordon.Result
			err := a.withSession("", f.workspaceDir(), func(s *session) (*cordon.Result, error) {
				// Run would start at the workspace's top, where the text means something else.
				if here := paths.Canonical("."); !paths.Within(here, f.workspaceDir()) {
					return nil, &cordon.Refusal{
						Gate: cordon.GateArguments, Message: fmt.Sprintf("the working folder %s is outside the workspace %s", here, f.workspaceDir()),
						Hint: "start in the workspace, and use cd in the command",
					}
				}
				result, err := a.run(cmd, &f, cordon.Shell(args[1]).Args, s)
				return withoutDenials(result, &denied), err
			})
			tellModel(&denied)
			return err
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return err })
	f.add(cmd)
	protect := &keyFlag{config.Flag{Name: "--protect", Key: "files.protect", List: true}, "NAME"}
	f.keyed = append(f.keyed, protect)
	cmd.Flags().Var(protect, "protect", "also protect this in the workspace; repeatable")
	return cmd
}

// withoutDenials moves the denials out of explain's way, for tellModel.
func withoutDenials(result, denied *cordon.Result) *cordon.Result {
	if result != nil {
		*denied = *result
		result.Restricted = false
	}
	return result
}

func tellModel(result *cordon.Result) {
	if !result.Restricted {
		return
	}
	for _, line := range some(denialLines(result.Denials), 5, 0) {
		notice("blocked %s", display.Shorten(line, 400))
	}
	if result.Elevation == nil {
		notice("no approval can allow that; do without it, or tell the user")
		return
	}
	notice("if the task needs that, do not work around it; to ask the user, run exactly this as the whole command:")
	fmt.Fprintf(os.Stderr, "cordon elevate %s\n", result.ID)
}
