package cli

import (
	"context"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/rpc"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

type rpcFlags struct {
	policyFlags
	env, skills []string
	protocol    int
}

func (a *app) rpcCommand() *cobra.Command {
	var f rpcFlags
	cmd := &cobra.Command{
		Use:   "rpc",
		Short: "Serve the program that started it, in lines of JSON",
		Args:  cobra.NoArgs,
		Long: `Serve the program that started it, in lines of JSON on standard input and output.

The Python and TypeScript packages use it. Its runs and sandboxes end when that program does.`,
		Example: `  { echo '{"id": 1, "op": "run", "body": {"command": "ls"}}'; sleep 1; } | cordon rpc`,
		RunE: func(cmd *cobra.Command, _ []string) error {
			a.json = false // standard output is the protocol's
			parent := os.Getppid()
			host, err := a.rpcHost(cmd, &f)
			if err != nil {
				rpc.Refuse(os.Stdout, err)
				return err
			}
			ctx, stop := signal.NotifyContext(cmd.Context(), syscall.SIGTERM)
			defer stop()
			// A terminal's signals are for the caller to act on, and a closed pipe must not end this
			// process before its runs are on record.
			signal.Notify(make(chan os.Signal, 1), os.Interrupt, syscall.SIGHUP, syscall.SIGPIPE)
			go stopWithParent(parent, stop)
			defer local.KeepSpare()()
			rpc.Serve(ctx, host, os.Stdin, os.Stdout)
			return nil
		},
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.env, "env", nil, envHelp)
	flags.StringArrayVar(&f.skills, "skills", nil, "also look for skills in `DIR`; repeatable")
	flags.IntVar(&f.protocol, "protocol", api.Protocol, "refuse to start unless the protocol has this `VERSION`")
	_ = cmd.MarkFlagDirname("skills")
	return cmd
}

// stopWithParent is for a caller whose forked children hold the input open.
// Linux's parent-death signal would come when the thread that started this process ends.
func stopWithParent(parent int, stop func()) {
	for os.Getppid() == parent {
		time.Sleep(time.Second)
	}
	stop()
}

// rpcHost refuses at the start what would make every call fail.
func (a *app) rpcHost(cmd *cobra.Command, f *rpcFlags) (h rpc.Host, err error) {
	if err := rpc.CheckVersion(f.protocol, version()); err != nil {
		return h, err
	}
	first, err := a.load(cmd.Context(), &f.policyFlags)
	if err != nil {
		return h, err
	}
	if first.Backends.Name != "local" && a.full.Backend == nil {
		return h, a.handOverAfter(cmd, first)
	}
	workspace := f.workspaceDir()
	h = rpc.Host{
		Hello: api.Hello{
			Protocol:  api.Protocol,
			Version:   version(),
			Workspace: workspace,
			Backend:   first.Backends.Name,
		},
		Env:           f.env,
		Person:        person("program"),
		ScriptLimits:  flaggedLimits(cmd, first.Policy.Limits),
		Runner:        a.runner(first, nil),
		Describe:      func(r runner.Request) string { return requestText(r, nil) },
		DescribeGrant: grantText,
		Skills:        func(c *config.Config, name string) (*skill.Set, error) { return a.discover(cmd, f.skills, c, name) },
	}
	if len(first.Ignored) > 0 {
		h.Hello.Warnings = []string{"the workspace's file is not trusted, so " + plural(len(first.Ignored), "rule") +
			" had no effect; `cordon policy` lists what"}
	}
	h.Load = func(ctx context.Context, more api.Additions) (*config.Config, *runner.Runner, error) {
		sources, _ := f.sources()
		// A command that can write above the workspace could move the next call's boundary.
		if sources.Workspace != workspace {
			return nil, nil, cordon.GatePolicy.Refuse("start the program again", "the workspace is no longer at %s", workspace)
		}
		sources.Flags = slices.Concat(sources.Flags, flagsOf(more))
		sources.Trusted = config.TrustedIn(ctx, a.trail)
		c, err := config.Load(sources)
		if err != nil {
			return nil, nil, err
		}
		if !c.Backends.Same(first.Backends) {
			return nil, nil, cordon.GatePolicy.Refuse("start the program again", "the config's backend has changed")
		}
		r := a.runner(c, nil)
		r.Backend = h.Runner.Backend
		return c, r, nil
	}
	return h, checkSkillDirs(cmd, f.skills)
}

// flagsOf leaves relative paths to start at the workspace.
func flagsOf(more api.Additions) (flags []config.Flag) {
	given := map[string][]string{
		"allow-write":   more.AllowWrite,
		"allow-read":    more.AllowRead,
		"allow-host":    more.AllowHost,
		"allow-request": more.AllowRequest,
		"allow-socket":  more.AllowSocket,
		"secret":        more.Secret,
		"resolve":       more.Resolve,
		"preset":        more.Preset,
	}
	for _, spec := range keyFlags {
		if len(given[spec.name]) > 0 {
			flag := spec.flag()
			flag.Values = given[spec.name]
			flags = append(flags, flag)
		}
	}
	return flags
}

func grantText(c *skill.Contents, g runner.SkillGrant, update *runner.SkillUpdate) string {
	var text strings.Builder
	table := newTable(&text)
	describeGrant(table, c, g, update)
	rows(table, "warnings", some(lines(c.Warnings), 20, 0)...)
	_ = table.Flush()
	return text.String() + "Grant it" + sensitiveCounts(g.Lifts, ", with ") + "?"
}
