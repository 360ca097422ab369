package server

import (
	"cmp"
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
)

func elevationOf(in api.ElevationRequest, first trail.Run, streams cordon.Command) runner.Elevation {
	stdin, _ := in.Input(in.Stdin) // elevate has checked it
	return runner.Elevation{
		Run:      first.ID,
		Reason:   in.Reason,
		Keep:     in.Keep,
		Stdin:    stdin,
		Stdout:   streams.Stdout,
		Stderr:   streams.Stderr,
		Started:  streams.Started,
		Activity: streams.Activity,
	}
}

func (s *Server) addRuns() {
	handle(s, route{
		pattern: "POST /v1/runs",
		name:    "run",
		role:    tokens.Agent,
		runs:    true,
		summary: "Run a command, confined",
	}, submitting(startRun))
	handle(s, route{
		pattern: "POST /v1/runs/{id}/elevate",
		name:    "elevate",
		role:    tokens.Agent,
		runs:    true,
		summary: "Ask an approver for what a run was denied, and on a yes run it once more with just that",
	}, submitting(elevate))
	handle(s, route{
		pattern: "POST /v1/runs/{id}/cancel",
		name:    "cancel",
		role:    tokens.Agent,
		summary: "End a run, and answer its final record",
	}, func(c *call, _ none) (runRecord, error) {
		run, err := c.tenant.Cancel(c.ctx, c.r.PathValue("id"))
		return c.recordOf(run), err
	})
}

// place returns the policy, and the command without its arguments.
func (c *call) place(p api.Placement) (cmd cordon.Command, policy cordon.Policy, err error) {
	image := ""
	if p.Sandbox != "" {
		sandbox, err := c.tenant.Sandbox(c.ctx, p.Sandbox)
		if err != nil {
			return cmd, policy, err
		}
		p.Workspace, image = cmp.Or(p.Workspace, service.WorkspaceName(sandbox.Workspace)), service.ImageOf(sandbox)
	}
	limits, err := p.Limits()
	if err != nil {
		return cmd, policy, err
	}
	policy, err = c.tenant.Policy(p.Workspace, image)
	if err != nil {
		return cmd, policy, err
	}
	policy.Limits, err = service.Narrow(policy.Limits, limits)
	if err != nil {
		return cmd, policy, err
	}
	policy, err = c.tenant.WithSecrets(c.ctx, policy, p.Secrets)
	if err != nil {
		return cmd, policy, err
	}
	policy.Sandbox, policy.Ask = p.Sandbox, p.Ask
	if p.ReadOnly {
		policy.Mode = cordon.ModeReadOnly
	}
	cmd.Stdin, err = p.Input(p.Stdin)
	if err != nil {
		return cmd, policy, err
	}
	cmd.Env, err = service.Environment(policy, p.Env)
	return cmd, policy, err
}

func connected(cmd, streams cordon.Command) cordon.Command {
	cmd.Stdout, cmd.Stderr, cmd.Started = streams.Stdout, streams.Stderr, streams.Started
	cmd.Activity = streams.Activity
	return cmd
}

func startRun(c *call, in api.RunRequest) (s service.Submission, err error) {
	args, err := in.Argv()
	if err != nil {
		return s, err
	}
	cmd, policy, err := c.place(in.Placement)
	if err != nil {
		return s, err
	}
	cmd.Args = args
	cmd.Dir, err = service.Folder(policy, in.Dir)
	if err != nil {
		return s, err
	}
	return service.Submission{
		Command:   cmd,
		Workspace: policy.Workspace,
		Start: func(ctx context.Context, r *runner.Runner, streams cordon.Command) (*cordon.Result, error) {
			switch cmd := connected(cmd, streams); {
			case in.Scratch:
				return r.RunScratch(ctx, cmd, policy, runner.Scratch{})
			case in.Preview:
				return r.RunPreview(ctx, cmd, policy)
			default:
				return r.Run(ctx, cmd, policy)
			}
		},
	}, nil
}

func elevate(c *call, in api.ElevationRequest) (s service.Submission, err error) {
	if _, err := in.Input(in.Stdin); err != nil {
		return s, err
	}
	first, err := c.tenant.Recorded(c.ctx, c.r.PathValue("id"))
	if err != nil {
		return s, err
	}
	if c.tenant.Person != nil {
		return c.elevateForPerson(first, in)
	}
	var sandbox cordon.Sandbox
	if first.Policy != nil && first.Policy.Sandbox != "" {
		sandbox, err = c.tenant.Sandbox(c.ctx, first.Policy.Sandbox)
		if err != nil {
			return s, err
		}
	}
	policy, err := c.tenant.Policy(service.WorkspaceName(first.Workspace), service.ImageOf(sandbox))
	if err != nil {
		return s, err
	}
	return service.Submission{
		Command:   cordon.Command{Args: first.Args, Dir: first.Dir},
		Workspace: policy.Workspace,
		Start: func(ctx context.Context, r *runner.Runner, streams cordon.Command) (*cordon.Result, error) {
			e := elevationOf(in, first, streams)
			e.Ceiling = &policy.Ceiling
			return r.Elevate(ctx, e)
		},
	}, nil
}
