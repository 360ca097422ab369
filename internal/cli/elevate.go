package cli

import (
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/runner"
)

func (a *app) elevateCommand() *cobra.Command {
	var yes bool
	var standing standingFlags
	var resultPath string
	cmd := &cobra.Command{
		Use:   "elevate RUN",
		Short: "Run a denied command once more, with just what it needed",
		Long: `Show what a run needed, ask, and run the same command once more with that added.

It stays confined. A run can be elevated once, within an hour. Input that was piped
to the first run is not kept: pipe it to this command again.`,
		Example:           "  cordon elevate k3v9x2mq7aab\n  cordon elevate k3v9 --yes --json\n  cordon elevate k3v9 --for 8h",
		Args:              takes(1, "the id of one run"),
		ValidArgsFunction: a.completeRuns(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			until, err := standing.end(cmd)
			if err != nil {
				return err
			}
			return a.withSession(resultPath, paths.Canonical("."), func(s *session) (*cordon.Result, error) {
				return a.elevate(cmd.Context(), args[0], yes, until, s)
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	standing.add(cmd)
	cmd.Flags().StringVar(&resultPath, "result", "", "stream output as usual, and write the JSON result to `FILE`")
	return cmd
}

func (a *app) elevate(ctx context.Context, id string, yes bool, until time.Time, s *session) (*cordon.Result, error) {
	c, err := a.loadFor(ctx, id, &policyFlags{})
	if err != nil {
		return nil, err
	}
	e := runner.Elevation{
		Run: id, Ask: !yes && !a.json && canAsk(),
		Stdin: s.streams.Stdin, Stdout: s.streams.Stdout, Stderr: s.streams.Stderr, Terminal: s.streams.Terminal, Signals: s.streams.Signals,
	}
	if c.CeilingSet {
		e.Ceiling = &c.Policy.Ceiling // it may have been lowered since
	}
	return a.runner(c, runner.ApproverFunc(func(ctx context.Context, request runner.Request) (answer runner.Answer, err error) {
		prompt := !yes && canAsk()
		if !prompt && !a.json {
			describeRequest(os.Stderr, request)
		}
		switch {
		case prompt:
			answer, err = s.Approve(ctx, request)
		case yes:
			answer = runner.Answer{Approved: true, By: person("--yes")}
		default:
			return answer, &cordon.Refusal{
				Gate: cordon.GateApproval, Message: "there is no terminal to ask at",
				Hint: "a person can run this at a terminal, or add --yes to approve it",
			}
		}
		// The flags are for the elevation, and not for what the new run asks.
		if answer.Until.IsZero() {
			if answer.Until = until; !a.json {
				noteStanding(request, answer)
			}
		}
		until = time.Time{}
		return answer, err
	})).Elevate(ctx, e)
}
