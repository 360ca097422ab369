package cli

import (
	"context"
	"os"
	"os/exec"
	"slices"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/front/agent"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/runner"
)

// policyVariable tells a hook of `cordon init` which --policy the agent's commands get.
const policyVariable = "CORDON_AGENT_POLICY"

func (a *app) runAgent(
	cmd *cobra.Command, f *agentFlags, profile *agent.Profile, args []string, s *session,
) (*cordon.Result, error) {
	ctx := cmd.Context()
	command, c, err := a.prepare(cmd, &f.runFlags, slices.Concat([]string{profile.Program}, profile.Args, args), s)
	var launcher hook.Launcher
	if err == nil {
		launcher, err = f.launcher(cmd, profile, c)
	}
	if err == nil {
		command.Args[0], err = findAgent(profile.Program)
	}
	var home *agent.Home
	if err == nil {
		home, err = agent.Open(profile, c.Policy.Workspace)
	}
	if err != nil {
		return nil, a.runner(nil, nil).Refuse(ctx, command, f.workspaceDir(), asRefusal(err))
	}
	defer closeHome(home)

	r := a.runner(c, offTheScreen(s))
	run := &agent.Run{Home: home, Backend: r.Backend, Trail: a.newTrail(c.TrailOptions())}
	r.Backend = run
	server := &agent.Server{Run: run, Workspace: c.Policy.Workspace, Sandbox: f.in, Launcher: launcher}
	if err := server.Start(ctx); err != nil {
		return nil, err
	}
	command.Env = slices.Concat(command.Env, home.Env(), []string{policyVariable + "=" + f.policyFile()})
	result, err := r.Run(ctx, command, home.Widen(ctx, f.ownPolicy(cmd, c), c.Added("files.hide")))
	server.Close()
	a.stopSession(ctx, server.Session.SandboxName())
	return result, err
}

// findAgent returns the program as the command is to name it.
func findAgent(program string) (string, error) {
	if len(program) > 1 && program[:2] == "~/" {
		program = account.Process().Home() + program[1:]
	}
	if _, err := exec.LookPath(program); err != nil {
		return program, cordon.GateArguments.Refuse("install it, or name its path as program in a copy of the profile",
			"the agent's program %s was not found", textfmt.Word(program))
	}
	return program, nil
}

func closeHome(home *agent.Home) {
	if err := home.Close(); err != nil {
		notice("what the agent has changed in its settings may not be kept: %s", textfmt.Line(asRefusal(err).Message))
	}
	for _, note := range some(home.Notes, 5, 0) {
		notice("%s", note)
	}
}

// ownPolicy is the workspace's, less what is meant for single commands.
func (f *agentFlags) ownPolicy(cmd *cobra.Command, c *config.Config) cordon.Policy {
	policy := c.Policy
	policy.Sandbox, policy.Ask = "", f.ask
	if !cmd.Flags().Changed("timeout") {
		policy.Limits.Timeout = 0
	}
	if !cmd.Flags().Changed("max-total-output") {
		policy.Limits.MaxTotalOutput = 0
	}
	return policy
}

func (f *agentFlags) policyFile() string {
	if f.file == "" {
		return ""
	}
	return paths.Expand(f.file, account.Process().Home(), paths.Canonical("."))
}

// launcher gives each shell command the person's flags.
func (f *agentFlags) launcher(cmd *cobra.Command, p *agent.Profile, c *config.Config) (l hook.Launcher, err error) {
	for _, file := range c.Files {
		if !paths.Exists(file.Path) || paths.WithinAny(file.Path, []string{"/dev", "/proc"}) {
			return l, usage(cmd, "the policy %s is read for each command, so it must be a regular file", file.Path)
		}
	}
	add := func(name string, values ...string) {
		for _, value := range values {
			if value != "" {
				l.Flags = append(l.Flags, name+"="+value)
			}
		}
	}
	add("--policy", f.policyFile())
	add("--in", f.in)
	add("--env", f.env...)
	add("--protect", p.Protected()...)
	for _, flag := range f.keyed {
		if flag.Name != "--timeout" {
			add(flag.Name, flag.Values...)
		}
	}
	l.Wait, err = positiveDuration(cmd, "--wait", f.wait)
	if err != nil {
		return l, err
	}
	l.Binary, err = os.Executable()
	return l, err
}

// offTheScreen asks at the terminal only before the agent has it.
func offTheScreen(s *session) runner.ApproverFunc {
	return func(ctx context.Context, request runner.Request) (runner.Answer, error) {
		if request.Kind == runner.KindCall {
			return s.Approve(ctx, request)
		}
		<-ctx.Done()
		return runner.Answer{}, context.Cause(ctx)
	}
}
