package cli

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/agent"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

type agentFlags struct {
	runFlags
	wait         string
	printProfile bool
}

func (a *app) agentCommand() *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:   "agent NAME [flags] [-- ARG...]",
		Short: "Run a whole coding agent confined",
		Long: `Run a whole coding agent confined: its file tools, MCP servers and hooks too.

NAME is ` + strings.Join(agent.Names(), ", ") + `, or a profile's file. The agent can use its own
state and hosts, and a key or login that it never sees. Each of its shell commands is a run
of its own, without those. The flags hold for both, but --timeout only for the agent.

The agent has the terminal, so requests wait in "cordon approvals".`,
		Example: `  cordon agent claude
  cordon agent claude -- --dangerously-skip-permissions
  cordon agent codex --allow-host @npm -- exec 'fix the build'
  cordon agent gemini --print-profile >~/gemini.toml
  cordon agent ~/gemini.toml`,
		ValidArgsFunction: cobra.FixedCompletions(agent.Names(), cobra.ShellCompDirectiveDefault),
		RunE: func(cmd *cobra.Command, args []string) error {
			profile, err := f.profile(cmd, args)
			if err != nil {
				return err
			}
			if f.printProfile {
				_, err = os.Stdout.Write(profile.Text)
				return err
			}
			a.enterSandbox(cmd, &f.runFlags)
			return a.runAndPrint(f.result, f.workspaceDir(), func(s *session) (*cordon.Result, error) {
				return a.runAgent(cmd, &f, profile, args[1:], s)
			})
		},
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.wait, "wait", "90s", "let an elevation wait in the approvals for this `DURATION`")
	flags.BoolVar(&f.printProfile, "print-profile", false, "print the profile, and run nothing")
	flags.Lookup("ask").Usage = "make a blocked call of the agent itself wait in the approvals"
	flags.Lookup("in").Usage = "run its shell commands in the lasting sandbox of this `NAME`"
	for _, name := range []string{"preview", "scratch", "keep"} {
		_ = flags.MarkHidden(name)
	}
	return cmd
}

func (f *agentFlags) profile(cmd *cobra.Command, args []string) (*agent.Profile, error) {
	own := len(args)
	if dash := cmd.ArgsLenAtDash(); dash >= 0 {
		own = dash
	}
	switch {
	case own == 0:
		return nil, usage(cmd, "name an agent: %s, or a profile's file", strings.Join(agent.Names(), ", "))
	case own > 1:
		return nil, usage(cmd, "name one agent, and put its own arguments after --")
	case f.preview || f.scratch || f.keep:
		return nil, cordon.GateArguments.Refuse("run it as it is; `cordon undo --since RUN` takes back a whole session",
			"an agent and its commands are separate runs, so they cannot share a preview or a scratch folder")
	}
	return agent.Load(args[0])
}

// blockedLines offers a whole agent no elevation, which would start it afresh.
func (a *app) blockedLines(result *cordon.Result) []string {
	if a.command.Name() != "agent" {
		return blockedLines(result)
	}
	return []string{"blocked " + textfmt.Denials(denials.CauseFirst(result).Denials) + " for the agent itself; " +
		"flags such as --allow-write and --allow-host allow more, see: cordon show " + result.ID}
}
