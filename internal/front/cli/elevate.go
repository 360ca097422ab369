package cli

import (
	"cmp"
	"context"
	"os"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/runner"
)

func (a *app) elevateCommand() *cobra.Command {
	var yes, keep bool
	var standing standingFlags
	var resultPath, wait string
	cmd := &cobra.Command{
		Use:   "elevate RUN",
		Short: "Run a denied command once more, with just what it needed",
		Long: `Show what a run needed, ask, take back what the blocked attempt changed, and run
the same command once more with that added.

It stays confined. A run can be elevated once, within an hour. Input that was piped
to the first run is not kept: pipe it to this command again.

With --wait it never asks here. The request waits in "cordon approvals".`,
		Example: `  cordon elevate k3v9x2mq7aab
  cordon elevate k3v9 --yes --json
  cordon elevate k3v9 --for 8h`,
		Args:              takes(1, "the id of one run"),
		ValidArgsFunction: a.completeRuns(true),
		RunE: func(cmd *cobra.Command, args []string) error {
			until, err := standing.end(cmd)
			if err != nil {
				return err
			}
			if cmd.Flags().Changed("wait") {
				return a.elevateWaiting(cmd, args[0], wait, resultPath, keep)
			}
			return a.runAndPrint(resultPath, paths.Canonical("."), func(s *session) (*cordon.Result, error) {
				return a.elevate(cmd.Context(), s.elevation(args[0], keep), yes, until, s)
			})
		},
	}
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "approve without asking")
	cmd.Flags().BoolVar(&keep, "keep", false, "do not take back the blocked attempt first")
	cmd.Flags().StringVar(&wait, "wait", "", "file the request in the approvals, and wait this `DURATION` for an answer")
	standing.add(cmd)
	cmd.Flags().StringVar(&resultPath, "result", "", "stream output as usual, and write the JSON result to `FILE`")
	return cmd
}

// elevateWaiting is for a caller that must not answer for itself, even at a terminal.
func (a *app) elevateWaiting(cmd *cobra.Command, id, wait, resultPath string, keep bool) error {
	if slices.ContainsFunc([]string{"yes", "for", "until"}, cmd.Flags().Changed) {
		return usage(cmd, "--wait leaves the answer to `cordon approve`, so it does not go with --yes, --for or --until")
	}
	timeout, err := positiveDuration(cmd, "--wait", wait)
	if err != nil {
		return err
	}
	var denied cordon.Result
	err = a.runAndPrint(resultPath, paths.Canonical("."), func(s *session) (*cordon.Result, error) {
		result, err := a.elevateWith(cmd.Context(), s.elevation(id, keep), timeout, awaitPerson(timeout, s))
		if a.json || resultPath != "" {
			return result, err
		}
		return withoutDenials(result, &denied), err
	})
	tellModel(&denied)
	return err
}

func (s *session) elevation(id string, keep bool) runner.Elevation {
	return runner.Elevation{
		Run:      id,
		Keep:     keep,
		Stdin:    s.streams.Stdin,
		Stdout:   s.streams.Stdout,
		Stderr:   s.streams.Stderr,
		Terminal: s.streams.Terminal,
		Signals:  s.streams.Signals,
	}
}

// elevateWith waits for as long as the config says if timeout is zero.
func (a *app) elevateWith(
	ctx context.Context, e runner.Elevation, timeout time.Duration, approve runner.ApproverFunc,
) (*cordon.Result, error) {
	c, err := a.loadElevation(ctx, &e)
	if err != nil {
		return nil, err
	}
	c.ApprovalTimeout = cmp.Or(timeout, c.ApprovalTimeout)
	return a.runner(c, approve).Elevate(ctx, e)
}

// loadElevation gives e today's ceiling, which may have been lowered since the run.
func (a *app) loadElevation(ctx context.Context, e *runner.Elevation) (*config.Config, error) {
	c, err := a.loadFor(ctx, e.Run, &policyFlags{})
	if err == nil && c.CeilingSet {
		e.Ceiling = &c.Policy.Ceiling
	}
	return c, err
}

func (a *app) elevate(
	ctx context.Context, e runner.Elevation, yes bool, until time.Time, s *session,
) (*cordon.Result, error) {
	e.Ask = !yes && !a.json && canAsk()
	return a.elevateWith(ctx, e, 0, func(ctx context.Context, request runner.Request) (answer runner.Answer, err error) {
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
			return answer, cordon.GateApproval.Refuse("a person can run this at a terminal, or add --yes to approve it",
				"there is no terminal to ask at")
		}
		// The flags are for the elevation, and not for what the new run asks.
		if answer.Until.IsZero() {
			answer.Until = until
			if !a.json {
				noteStanding(request, answer)
			}
		}
		until = time.Time{}
		return answer, err
	})
}
