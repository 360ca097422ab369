package cli

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

type mcpFlags struct {
	policyFlags
	env, skills, publish  []string
	in, listen, tokenFile string
}

func (a *app) mcpCommand() *cobra.Command {
	var f mcpFlags
	cmd := &cobra.Command{
		Use:   "mcp",
		Short: "Serve Cordon's tools to an agent over MCP",
		Args:  cobra.NoArgs,
		Long: `Serve Cordon's tools to an agent over MCP, on standard input and output or over HTTP.

The workspace and the policy are fixed here, and no tool can widen them. What is blocked can
be put to you in the agent's own form, or else waits in "cordon approvals".

HTTP needs a bearer token: from --token-file, else from ` + tokenVariable + `, else a new one
that is printed once.`,
		Example: `  claude mcp add cordon -- cordon mcp
  cordon mcp --workspace ~/project --allow-host @npm --publish 3000
  cordon mcp --listen 127.0.0.1:7300 --token-file ~/.config/cordon/mcp-token`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.json = false // standard output is the protocol's
			if a.full.MCP == nil {
				return a.handOver(cmd)
			}
			h, err := a.mcpHost(cmd, &f)
			if err != nil {
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), endingSignals()...)
			defer stop()
			// A client that has gone must not end this process before its runs are on record.
			signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
			defer local.KeepSpare()()
			return a.full.MCP(ctx, h)
		},
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.Lookup("timeout").Usage = "the time-out of every run, which a call can only shorten " +
		"(default: 120s, and a call can ask for 1h)"
	flags.StringArrayVar(&f.env, "env", nil, envHelp)
	flags.StringArrayVar(&f.skills, "skills", nil, "also look for skills in `DIR`; repeatable")
	flags.StringVar(&f.in, "in", "", "run in the lasting sandbox of this `NAME` unless a call names another")
	flags.StringArrayVarP(&f.publish, "publish", "p", nil,
		"let a sandbox publish this port on the host's loopback, as `[HOSTPORT:]PORT`; repeatable")
	flags.StringVar(&f.listen, "listen", "", "serve streamable HTTP at this loopback `ADDRESS`, such as 127.0.0.1:7300")
	flags.StringVar(&f.tokenFile, "token-file", "", "with --listen, read the bearer token from `FILE`")
	_ = cmd.MarkFlagDirname("skills")
	_ = cmd.RegisterFlagCompletionFunc("in", a.completeSandboxes)
	return cmd
}

func endingSignals() []os.Signal {
	if signal.Ignored(syscall.SIGHUP) { // as under nohup
		return []os.Signal{os.Interrupt, syscall.SIGTERM}
	}
	return []os.Signal{os.Interrupt, syscall.SIGTERM, syscall.SIGHUP}
}

// mcpHost refuses at the start what would make every call fail.
func (a *app) mcpHost(cmd *cobra.Command, f *mcpFlags) (h MCPHost, err error) {
	h = MCPHost{
		Version:  version(),
		Env:      f.env,
		In:       f.in,
		Runner:   a.runner(nil, nil),
		Describe: func(r runner.Request) string { return requestText(r, nil) },
		Person:   person,
		PastTime: pastTime,
	}
	h.Publish, err = parsePorts(cmd, f.publish)
	if err != nil {
		return h, err
	}
	tokenFile, err := f.http(cmd, &h)
	if err != nil {
		return h, err
	}
	if cmd.Flags().Changed("in") {
		sandbox, found := a.findSandbox(cmd.Context(), f.workspaceDir(), f.in)
		if !found {
			return h, cordon.GateArguments.Refuse("`cordon sandbox list` lists them",
				"--in: no sandbox named %s is running", textfmt.Word(f.in))
		}
		f.inherit(sandbox)
		if f.workspaceDir() != sandbox.Workspace {
			return h, usage(cmd, "the sandbox %s works in %s, and not in %s", f.in, sandbox.Workspace, f.workspaceDir())
		}
	}
	h.Workspace = f.workspaceDir()
	var first config.Backends
	h.Load = func(ctx context.Context) (*config.Config, *runner.Runner, error) {
		// A command that can write above the workspace could move the next call's boundary.
		if f.workspaceDir() != h.Workspace {
			return nil, nil, cordon.GatePolicy.Refuse("a person can start the server again",
				"the workspace is no longer at %s", h.Workspace)
		}
		c, err := a.load(ctx, &f.policyFlags)
		if err != nil {
			return nil, nil, err
		}
		// Sandboxes and runs belong to the first backend, and to go on with it would ignore the config.
		if h.Backend != "" && !c.Backends.Same(first) {
			return nil, nil, cordon.GatePolicy.Refuse("a person can start the server again",
				"this server started on the %s backend, and the config now names another or changes its settings", h.Backend)
		}
		if tokenFile != "" {
			// With the token a command could be a client, and answer its own form.
			files := &c.Policy.Files
			files.Seal = append(files.Seal, tokenFile)
			files.Hide = append(files.Hide, paths.QuoteGlob(tokenFile))
		}
		r := a.runner(c, nil)
		r.Backend = h.Runner.Backend
		return c, r, nil
	}
	h.Skills = func(c *config.Config, name string) (*skill.Set, error) { return a.discover(cmd, f.skills, c, name) }

	c, _, err := h.Load(cmd.Context())
	if err != nil {
		return h, err
	}
	first = c.Backends
	h.Backend = c.Backends.Name
	h.Runner.Backend = a.backend(c)
	h.OnCopy = !c.Backends.OnHost()
	if _, lasting := cordon.As[cordon.Lasting](h.Runner.Backend); !lasting && (h.In != "" || len(h.Publish) > 0) {
		return h, usage(cmd, "the %s backend has no lasting sandboxes, which --in and --publish need", h.Backend)
	}
	if len(c.Ignored) > 0 {
		notice("the workspace's file is not trusted, so %s had no effect; `cordon policy` lists what",
			plural(len(c.Ignored), "rule"))
	}
	h.ScriptLimits = flaggedLimits(cmd, c.Policy.Limits)
	return h, checkSkillDirs(cmd, f.skills)
}
