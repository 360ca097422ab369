package cli

import (
	"context"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/runner"
)

func (a *app) elevateCommand() *cobra.Command {
	var yes bool
	var resultPath string
	cmd := &cobra.Command{
		Use:   "elevate RUN",
		Short: "Run a denied command once more, with just what it needed",
		Long: `Show what a run needed, ask, and run the same command once more with that added.

It stays confined. A run can be elevated once, within an hour. Input that was piped
to the first run is not kept: pipe it to this command again.`,
		Example:           "  cordon elevate k3v9x2mq7aab\n  cordon elevate k3v9 --yes --json",
		Args:              takes(1, "the id of one run"),
		ValidArgsFunction: a.completeRuns(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withSession(resultPath, paths.Canonical("."), func(s *session) (*cordon.Result, error) { return a.elevate(cmd.Context(), args[0], yes, s) })
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	cmd.Flags().StringVar(&resultPath, "result", "", "stream output as usual, and write the JSON result to `FILE`")
	return cmd
}

func (a *app) elevate(ctx context.Context, id string, yes bool, s *session) (*cordon.Result, error) {
	e := s.elevation(id)
	if yes || !canAsk() {
		e.By = approver("--yes")
		e.Approve = func(_ context.Context, proposal runner.Proposal) (bool, error) {
			if !a.json {
				describeProposal(proposal)
			}
			if !yes {
				return false, &cordon.Refusal{
					Gate: cordon.GateApproval, Message: "there is no terminal to ask at",
					Hint: "a person can run this at a terminal, or add --yes to approve it",
				}
			}
			return true, nil
		}
	}
	// The ceiling may have been lowered since. If the run is unknown, Elevate says so.
	var c *config.Config
	if first, err := a.trail().Run(ctx, id); err == nil {
		if c, err = a.load(ctx, &policyFlags{workspace: first.Workspace}); err != nil {
			return nil, err
		}
		if c.CeilingSet {
			e.Ceiling = &c.Policy.Ceiling
		}
	}
	return a.runner(c).Elevate(ctx, e)
}
