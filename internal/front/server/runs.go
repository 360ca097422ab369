package server

import (
	"cmp"
	"context"
	"io"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
)

// placement is what a command and a script share. It can only narrow the operator's policy.
type placement struct {
	Secrets []string `json:"secrets,omitempty" jsonschema:"Names of the tenant's secrets that it may use"`

	Workspace string            `json:"workspace,omitempty" jsonschema:"Its name. It is made at first use. Default: default, or the sandbox's"`
	Sandbox   string            `json:"sandbox,omitempty" jsonschema:"A lasting sandbox to run in"`
	Env       map[string]string `json:"env,omitempty"`
	Stdin     string            `json:"stdin,omitempty"`
	ReadOnly  bool              `json:"read_only,omitempty" jsonschema:"Keep the workspace from being written"`
	Preview   bool              `json:"preview,omitempty" jsonschema:"Keep the changes to the workspace apart, to be applied or discarded"`
	Scratch   bool              `json:"scratch,omitempty" jsonschema:"Run in a fresh folder, which is then removed"`
	Ask       bool              `json:"ask,omitempty" jsonschema:"Let what is blocked wait for an approver"`
	Timeout   seconds           `json:"timeout_seconds,omitempty" jsonschema:"Default: 120. Like the other limits it is cut to the operator's"`
	Memory    int64             `json:"memory_bytes,omitempty"`
	MaxProcs  int               `json:"max_procs,omitempty"`
	MaxOutput int64             `json:"max_output_bytes,omitempty" jsonschema:"How much of each stream the result keeps"`
	manner
}

type manner struct {
	Async bool `json:"async,omitempty" jsonschema:"Answer 202 with the run's id as soon as it is on record"`
}

func (m manner) async() bool { return m.Async }

type runRequest struct {
	Command string   `json:"command,omitempty" jsonschema:"Shell text, for bash -c"`
	Args    []string `json:"args,omitempty" jsonschema:"A program and its arguments, in place of command"`
	Dir     string   `json:"dir,omitempty" jsonschema:"The folder in the workspace to start in"`
	placement
}

type elevationRequest struct {
	Reason string `json:"reason,omitempty" jsonschema:"Why the access is needed, for the approver"`
	Stdin  string `json:"stdin,omitempty" jsonschema:"The first run's is not repeated, so send it again"`
	Keep   bool   `json:"keep,omitempty" jsonschema:"Leave the blocked attempt's changes in place. Default: undo them first"`
	manner
}

func (in elevationRequest) elevation(first trail.Run, streams cordon.Command) runner.Elevation {
	return runner.Elevation{
		Run:     first.ID,
		Reason:  in.Reason,
		Keep:    in.Keep,
		Stdin:   inputOf(in.Stdin),
		Stdout:  streams.Stdout,
		Stderr:  streams.Stderr,
		Started: streams.Started,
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
func (c *call) place(p placement) (cmd cordon.Command, policy cordon.Policy, err error) {
	image := ""
	if p.Sandbox != "" {
		sandbox, err := c.tenant.Sandbox(c.ctx, p.Sandbox)
		if err != nil {
			return cmd, policy, err
		}
		p.Workspace, image = cmp.Or(p.Workspace, service.WorkspaceName(sandbox.Workspace)), service.ImageOf(sandbox)
	}
	if p.Preview && p.Scratch {
		return cmd, policy, cordon.GateArguments.Refuse("leave out one of the two",
			"a scratch run does not change the workspace, so it has no preview")
	}
	timeout, err := p.Timeout.duration("timeout_seconds")
	if err != nil {
		return cmd, policy, err
	}
	policy, err = c.tenant.Policy(p.Workspace, image)
	if err != nil {
		return cmd, policy, err
	}
	policy.Limits, err = service.Narrow(policy.Limits, cordon.Limits{
		Timeout:   timeout,
		Memory:    p.Memory,
		MaxProcs:  p.MaxProcs,
		MaxOutput: p.MaxOutput,
	})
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
	cmd.Stdin = inputOf(p.Stdin)
	cmd.Env, err = service.Environment(policy, p.Env)
	return cmd, policy, err
}

func inputOf(text string) io.Reader {
	if text == "" {
		return nil
	}
	return strings.NewReader(text)
}

func connected(cmd, streams cordon.Command) cordon.Command {
	cmd.Stdout, cmd.Stderr, cmd.Started = streams.Stdout, streams.Stderr, streams.Started
	return cmd
}

func startRun(c *call, in runRequest) (s service.Submission, err error) {
	if (strings.TrimSpace(in.Command) == "") == (len(in.Args) == 0) {
		return s, cordon.GateArguments.Refuse(`as in {"command": "make test"}`, "give either command or args")
	}
	if in.Scratch && in.Dir != "" {
		return s, cordon.GateArguments.Refuse("leave out one of the two",
			"a scratch run starts in its own folder, so it has no dir")
	}
	cmd, policy, err := c.place(in.placement)
	if err != nil {
		return s, err
	}
	cmd.Args = in.Args
	if len(in.Args) == 0 {
		cmd.Args = cordon.Shell(in.Command).Args
	}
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

func elevate(c *call, in elevationRequest) (s service.Submission, err error) {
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
			e := in.elevation(first, streams)
			e.Ceiling = &policy.Ceiling
			return r.Elevate(ctx, e)
		},
	}, nil
}
