package rpc

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/runner"
)

// A plan is all of a run but its arguments.
type plan struct {
	settings *config.Config
	runner   *runner.Runner
	policy   cordon.Policy
	cmd      cordon.Command
	// asked has the limits that the request set.
	asked cordon.Limits
}

func (c *call) place(in api.Placement) (p plan, err error) {
	c.manner = in.Manner
	if err := checkLocal(in.Workspace, in.Async); err != nil {
		return p, err
	}
	p.asked, err = in.Limits()
	if err != nil {
		return p, err
	}
	p.settings, p.runner, err = c.load()
	if err != nil {
		return p, err
	}
	p.policy = p.settings.Policy
	if c.Options.CapLimits {
		p.asked = capped(p.asked, p.policy.Limits)
	}
	p.policy.Limits = override(p.policy.Limits, p.asked)
	p.policy.Ask = in.Ask
	if in.ReadOnly || c.Options.ReadOnly {
		p.policy.Mode = cordon.ModeReadOnly
	}
	if in.Sandbox != "" {
		p.policy.Sandbox = in.Sandbox + c.server.suffix
	}
	for _, name := range in.Secrets {
		if !access.IsSecret(p.policy, name) {
			return p, cordon.GateArguments.Refuse("add it under [[secret]], or as NAME@HOST", "no secret is named %.80q", name)
		}
	}
	p.cmd, err = c.streams(in.Stdin)
	if err != nil {
		return p, err
	}
	p.cmd.Env, err = environment(c.server.Env, in.Env)
	return p, err
}

func checkLocal(workspace string, async bool) error {
	if workspace != "" || async {
		return cordon.GateArguments.Refuse("start cordon rpc with --workspace, and send calls without waiting",
			"workspace and async are only for HTTP")
	}
	return nil
}

// override treats a request's limits as flags, which win over the config.
func override(limits, asked cordon.Limits) cordon.Limits {
	limits.Timeout = cmp.Or(asked.Timeout, limits.Timeout)
	limits.Memory = cmp.Or(asked.Memory, limits.Memory)
	limits.MaxProcs = cmp.Or(asked.MaxProcs, limits.MaxProcs)
	limits.MaxOutput = cmp.Or(asked.MaxOutput, limits.MaxOutput)
	return limits
}

// capped is for limits that a model chose. Zero in the policy is no limit.
func capped(asked, limits cordon.Limits) cordon.Limits {
	asked.Timeout = min(asked.Timeout, cmp.Or(limits.Timeout, asked.Timeout))
	asked.Memory = min(asked.Memory, cmp.Or(limits.Memory, asked.Memory))
	asked.MaxProcs = min(asked.MaxProcs, cmp.Or(limits.MaxProcs, asked.MaxProcs))
	asked.MaxOutput = min(asked.MaxOutput, cmp.Or(limits.MaxOutput, asked.MaxOutput))
	return asked
}

func environment(flagged []string, given map[string]string) ([]string, error) {
	env := slices.Clone(flagged)
	for _, name := range slices.Sorted(maps.Keys(given)) {
		if strings.Contains(name, "=") {
			return nil, cordon.GateArguments.Refuse("a name has no = in it", "%.80q cannot name a variable", name)
		}
		env = append(env, name+"="+given[name])
	}
	return env, nil
}

func run(c *call, in api.RunRequest) (api.Result, error) {
	p, err := c.place(in.Placement)
	args, argsErr := in.Argv()
	p.cmd.Args, p.cmd.Dir = args, in.Dir
	err = cmp.Or(argsErr, err)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		err = c.server.Runner.Refuse(c.ctx, p.cmd, c.server.Hello.Workspace, refusal)
	}
	switch {
	case err != nil:
		return api.Result{}, err
	case in.Scratch:
		return c.conclude(p.runner.RunScratch(c.ctx, p.cmd, p.policy, runner.Scratch{}))
	case in.Preview:
		return c.conclude(p.runner.RunPreview(c.ctx, p.cmd, p.policy))
	}
	return c.conclude(p.runner.Run(c.ctx, p.cmd, p.policy))
}

// conclude takes a run that was cancelled for a result, but not one whose end could not be recorded.
func (c *call) conclude(result *cordon.Result, err error) (api.Result, error) {
	if result == nil || err != nil && result.Status != cordon.StatusCanceled {
		return api.Result{}, err
	}
	if result.Elevation != nil {
		c.server.mu.Lock()
		c.server.offers[result.ID] = c.Options
		c.server.mu.Unlock()
	}
	return c.manner.Result(result, c.Options.Stream), nil
}

// elevate takes only this caller's runs. A model names the run, and another's may have a wider policy.
func elevate(c *call, in api.ElevationRequest) (none api.Result, err error) {
	c.manner = in.Manner
	c.server.mu.Lock()
	first, offered := c.server.offers[c.Params.ID]
	c.server.mu.Unlock()
	if !offered {
		return none, cordon.GateGrant.Refuse("give the whole id of a result that has an elevation, or run the command again",
			"no run of this program with the id %.80q can be elevated", c.Params.ID)
	}
	if err := checkLocal("", in.Async); err != nil {
		return none, err
	}
	c.Options.Policy, c.Options.SecretValues = first.Policy, first.SecretValues
	settings, r, err := c.load()
	if err != nil {
		return none, err
	}
	streams, err := c.streams(in.Stdin)
	if err != nil {
		return none, err
	}
	return c.conclude(r.Elevate(c.ctx, runner.Elevation{
		Run:      c.Params.ID,
		Reason:   in.Reason,
		Keep:     in.Keep,
		Ceiling:  &settings.Policy.Ceiling,
		Stdin:    streams.Stdin,
		Stdout:   streams.Stdout,
		Stderr:   streams.Stderr,
		Signals:  streams.Signals,
		Started:  streams.Started,
		Activity: streams.Activity,
	}))
}
