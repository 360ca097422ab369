package cli

import (
	"errors"
	"os"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/runner"
)

type runFlags struct {
	policyFlags
	shell, result, in           string
	env                         []string
	ask, scratch, keep, preview bool
	// entered is set once the sandbox of --in is found.
	entered bool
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
			a.enter(cmd, &f)
			return a.withSession(f.result, f.workspaceDir(), func(s *session) (*cordon.Result, error) {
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
	flags.StringArrayVar(&f.env, "env", nil, "pass or set a variable, as `NAME[=VALUE]`; repeatable")
	flags.StringVar(&f.result, "result", "", "stream output as usual, and write the JSON result to `FILE`")
	flags.StringVar(&f.in, "in", "", "run in the lasting sandbox of this `NAME`")
	flags.BoolVar(&f.ask, "ask", false, "make a blocked call wait for an answer (default: at a terminal, without --json)")
	flags.BoolVar(&f.preview, "preview", false,
		"keep its changes to the workspace apart, for cordon diff and cordon apply")
	flags.BoolVar(&f.scratch, "scratch", false, "run in a fresh private folder, which is then removed")
	flags.BoolVar(&f.keep, "keep", false, "with --scratch, keep the folder")
}

// enter takes the workspace and the flags of the sandbox to run in.
func (a *app) enter(cmd *cobra.Command, f *runFlags) {
	if f.in == "" {
		return
	}
	if sandbox, found := a.findSandbox(cmd.Context(), f.in); found {
		f.inherit(sandbox)
		f.entered = true
	}
}

// prepare returns the command even with an error, for the record of that.
func (a *app) prepare(
	cmd *cobra.Command, f *runFlags, args []string, s *session,
) (cordon.Command, *config.Config, error) {
	command := s.streams
	command.Args, command.Env = args, f.env
	if cmd.Flags().Changed("in") && f.in == "" {
		return command, nil, usage(cmd, "--in is empty")
	}
	// One that came up a moment later would run the command without its flags.
	if f.in != "" && !f.entered {
		return command, nil, noSandbox(f.in)
	}
	if here := paths.Canonical("."); paths.Within(here, f.workspaceDir()) {
		command.Dir = here
	}
	if f.keep && !f.scratch {
		return command, nil, usage(cmd, "--keep keeps a scratch folder, so it goes with --scratch")
	}
	if f.preview && f.scratch {
		return command, nil, usage(cmd,
			"a scratch run does not change the workspace, so --scratch does not go with --preview")
	}
	c, err := a.load(cmd.Context(), &f.policyFlags)
	if err != nil {
		return command, nil, err
	}
	if len(c.Ignored) > 0 {
		notice("%s is not trusted, so %s had no effect; `cordon policy` lists what, and `cordon trust` in that folder accepts it",
			textfmt.Line(strings.TrimSuffix(strings.TrimRight(c.Ignored[0].Origin, "0123456789"), ":")),
			plural(len(c.Ignored), "rule"))
	}
	c.Policy.Sandbox = f.in
	c.Policy.Ask = f.ask
	if !cmd.Flags().Changed("ask") {
		c.Policy.Ask = !a.json && canAsk()
	}
	return command, c, nil
}

func (a *app) run(cmd *cobra.Command, f *runFlags, args []string, s *session) (*cordon.Result, error) {
	ctx, program := cmd.Context(), args
	switch shell := cmd.Flags().Changed("command"); {
	case shell && len(args) > 0:
		return nil, usage(cmd, "-c takes one text; put quotes around all of it")
	case shell:
		program = cordon.Shell(f.shell).Args
	case len(args) == 0:
		return nil, usage(cmd, "name a program after --, or give shell text with -c")
	}
	command, c, err := a.prepare(cmd, f, program, s)
	if err != nil {
		return nil, a.runner(nil, nil).Refuse(ctx, command, f.workspaceDir(), asRefusal(err))
	}
	var result *cordon.Result
	switch r := a.runner(c, s); {
	case f.scratch:
		result, err = r.RunScratch(ctx, command, c.Policy, runner.Scratch{Keep: f.keep})
	case f.preview:
		result, err = r.RunPreview(ctx, command, c.Policy)
	default:
		result, err = r.Run(ctx, command, c.Policy)
	}
	if err == nil && result.ExitCode == 127 && len(args) == 1 && strings.Contains(args[0], " ") && !a.json {
		notice("to run shell text, put it after -c")
	}
	return result, err
}

// withSession does what every command that runs one shares, before and after a run.
func (a *app) withSession(resultPath, workspace string, run func(*session) (*cordon.Result, error)) error {
	file, err := openResultFile(resultPath, workspace)
	if err != nil {
		return cordon.GateArguments.Refuse("name a file in a folder that you can write to", "--result: %v", err)
	}
	s := newSession(a.json)
	result, err := run(s)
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
		explain(result)
	}
	a.status = result.ExitCode
	// Standard output has its one document already.
	if err = errors.Join(err, file.write(result)); err != nil {
		notice("%s", textfmt.Line(err.Error()))
		a.status = exitRefused
	}
	return nil
}
