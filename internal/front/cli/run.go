package cli

import (
	"context"
	"errors"
	"os"
	"runtime/debug"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/store"
)

// runFlags are the flags of `cordon run`. `cordon skill run` and the hook's run share them.
type runFlags struct {
	policyFlags
	shell   string
	result  string
	env     []string
	ask     bool
	scratch bool
	keep    bool
	preview bool

	// in names a lasting sandbox, and entered is its workspace once it is found.
	in, entered string
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARG...]",
		Short: "Run a program, or shell text, confined",
		Long: `Run a program, or shell text, confined.

By default it can write to the workspace, a private /tmp and private tool caches,
read all but your keys and credentials, and reach no network. At a terminal, a call
that is blocked waits while you decide.

The exit status is the command's own, or 128 plus its signal. 124 is a time-out,
125 a refusal, and 126 and 127 are as in a shell.`,
		Example: `  cordon run -- go test ./...
  cordon run -c 'npm run build && npm test'
  cordon run --json --timeout 30s --mode read-only -- grep -r needle .
  cordon run --allow-host @npm -- npm ci
  cordon run --preview -- npm run codegen
  cordon run --scratch --keep -- python3 ~/try.py
  cordon run --allow-write ~/out --env API_TOKEN -- ./export.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			a.enterSandbox(cmd, &f)
			return a.runAndPrint(f.result, f.workspaceDir(), func(s *session) (*cordon.Result, error) {
				return a.run(cmd, &f, args, s)
			})
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&f.shell, "command", "c", "", "shell `TEXT` to run in place of a program")
	f.add(cmd)
	_ = cmd.RegisterFlagCompletionFunc("in", a.completeSandboxes)
	return cmd
}

// add adds the flags that a command and a script share.
func (f *runFlags) add(cmd *cobra.Command) {
	f.policyFlags.add(cmd)
	flags := cmd.Flags()
	flags.StringArrayVar(&f.env, "env", nil, envHelp)
	flags.StringVar(&f.result, "result", "", "stream output as usual, and write the JSON result to `FILE`")
	flags.StringVar(&f.in, "in", "", "run in the lasting sandbox of this `NAME`")
	flags.BoolVar(&f.ask, "ask", false, "make a blocked call wait for an answer (default: at a terminal, without --json)")
	flags.BoolVar(&f.preview, "preview", false,
		"keep its changes to the workspace apart, for cordon diff and cordon apply")
	flags.BoolVar(&f.scratch, "scratch", false, "run in a fresh private folder, which is then removed")
	flags.BoolVar(&f.keep, "keep", false, "with --scratch, keep the folder")
}

// run takes the arguments, loads the policy, makes the runner and runs the command.
func (a *app) run(cmd *cobra.Command, f *runFlags, args []string, s *session) (*cordon.Result, error) {
	ctx := cmd.Context()
	argv, err := f.argv(cmd, args)
	if err != nil {
		return nil, err
	}
	command, c, err := a.prepare(cmd, f, argv, s)
	if err != nil {
		// A refusal goes on record too.
		return nil, a.runner(nil, nil).Refuse(ctx, command, f.workspaceDir(), asRefusal(err))
	}
	r := a.runner(c, s)

	var result *cordon.Result
	switch {
	case f.scratch:
		result, err = r.RunScratch(ctx, command, c.Policy, runner.Scratch{Keep: f.keep})
	case f.preview:
		result, err = r.RunPreview(ctx, command, c.Policy)
	default:
		result, err = r.Run(ctx, command, c.Policy)
	}
	if err == nil && !a.json {
		suggestShellFlag(result, args)
	}
	return result, err
}

// argv returns the program and its arguments: those after "--", or a shell with the text of -c.
func (f *runFlags) argv(cmd *cobra.Command, args []string) ([]string, error) {
	hasText := cmd.Flags().Changed("command")
	switch {
	case hasText && len(args) > 0:
		return nil, usage(cmd, "-c takes one text; put quotes around all of it")
	case hasText:
		return cordon.Shell(f.shell).Args, nil
	case len(args) == 0:
		return nil, usage(cmd, "name a program after --, or give shell text with -c")
	}
	return args, nil
}

// prepare turns the flags into a command and its config. It returns the command even with an error, for the record.
func (a *app) prepare(
	cmd *cobra.Command, f *runFlags, argv []string, s *session,
) (cordon.Command, *config.Config, error) {
	command := s.streams
	command.Args = argv
	command.Env = f.env
	if err := f.checkSandbox(cmd); err != nil {
		return command, nil, err
	}
	if here := paths.Canonical("."); paths.Within(here, f.workspaceDir()) {
		command.Dir = here
	}
	if err := f.checkScratch(cmd); err != nil {
		return command, nil, err
	}

	c, err := a.load(cmd.Context(), &f.policyFlags)
	if err != nil {
		return command, nil, err
	}
	warnOfUntrustedRules(c.Ignored)
	c.Policy.Sandbox = f.in
	c.Policy.Ask = f.ask
	if !cmd.Flags().Changed("ask") {
		c.Policy.Ask = !a.json && canAsk()
	}
	return command, c, nil
}

func (f *runFlags) checkScratch(cmd *cobra.Command) error {
	if f.keep && !f.scratch {
		return usage(cmd, "--keep keeps a scratch folder, so it goes with --scratch")
	}
	if f.preview && f.scratch {
		return usage(cmd, "a scratch run does not change the workspace, so --scratch does not go with --preview")
	}
	return nil
}

// load reads the policy from the config files and the flags.
// If it chooses a backend that this binary lacks, cordon-full takes over and load does not return.
func (a *app) load(ctx context.Context, p *policyFlags) (*config.Config, error) {
	sources, backend := p.sources()
	if a.needsFull(backend) {
		return nil, a.handOver(a.command)
	}
	sources.Trusted = config.TrustedIn(ctx, a.trail)
	c, err := config.Load(sources)
	if err == nil && a.needsFull(c.Backends.Name) {
		return nil, a.handOverAfter(a.command, c)
	}
	return c, err
}

// runner wires the config's backend to the audit trail, as package setup does for other programs.
// c is nil where no config applies, as in listing approvals or recording a refusal.
func (a *app) runner(c *config.Config, approver runner.Approver) *runner.Runner {
	backend := a.backend(c)
	if c == nil {
		return &runner.Runner{Backend: backend, Store: (*store.Store)(a.trail()), Approver: approver}
	}
	r := c.Runner(backend, a.newTrail(c.TrailOptions()), approver)
	r.Notify = notifier{config: c, state: a.trail().Dir()}.notify
	a.gateScripts(r, c)
	return r
}

// runAndPrint lends this process's streams and signals to run, prints the result, and sets the exit status.
func (a *app) runAndPrint(resultPath, workspace string, run func(*session) (*cordon.Result, error)) error {
	file, err := openResultFile(resultPath, workspace)
	if err != nil {
		return cordon.GateArguments.Refuse("name a file in a folder that you can write to", "--result: %v", err)
	}
	result, err := run(newSession(a.json))
	if result == nil {
		return errors.Join(err, file.write(documentOf(err)))
	}

	if result.Truncated {
		debug.FreeOSMemory()           // the copies that recording made, before JSON makes its own
		debug.SetMemoryLimit(16 << 20) // a soft one, so that the buffers that it outgrows are given back
	}
	if a.json {
		err = errors.Join(err, writeJSON(os.Stdout, result))
	} else {
		explain(result, a.blockedLines)
	}
	err = errors.Join(err, file.write(result))

	a.status = result.ExitCode
	if err != nil {
		// Not returned, as standard output has its one document already.
		notice("%s", textfmt.Line(err.Error()))
		a.status = exitRefused
	}
	return nil
}
