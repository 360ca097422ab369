package cli

import (
	"context"
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/display"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/runner"
)

type runFlags struct {
	policyFlags
	shell, backend, result string
	env                    []string
	noOffer                bool
}

func (a *app) runCommand() *cobra.Command {
	var f runFlags
	cmd := &cobra.Command{
		Use:   "run [flags] -- PROGRAM [ARG...]",
		Short: "Run a program, or shell text, confined",
		Long: `Run a program, or shell text, confined.

By default it can write to the workspace, a private /tmp and private tool caches,
read all but your keys and credentials, and reach no network.

The exit status is the command's own, or 128 plus its signal. 124 is a time-out,
125 a refusal, and 126 and 127 are as in a shell.`,
		Example: `  cordon run -- go test ./...
  cordon run -c 'npm run build && npm test'
  cordon run --json --timeout 30s --mode read-only -- grep -r needle .
  cordon run --allow-write ~/out --env API_TOKEN -- ./export.sh`,
		RunE: func(cmd *cobra.Command, args []string) error {
			return a.withSession(f.result, f.workspaceDir(), func(s *session) (*cordon.Result, error) { return a.run(cmd, &f, args, s) })
		},
	}
	flags := cmd.Flags()
	flags.SetInterspersed(false)
	flags.StringVarP(&f.shell, "command", "c", "", "shell `TEXT` to run in place of a program")
	f.add(cmd)
	flags.StringArrayVar(&f.env, "env", nil, "pass or set a variable, as `NAME[=VALUE]`; repeatable")
	flags.StringVar(&f.backend, "backend", "local", "the `NAME` of the backend")
	flags.StringVar(&f.result, "result", "", "stream output as usual, and write the JSON result to `FILE`")
	flags.BoolVar(&f.noOffer, "no-offer", false, "at a terminal, do not offer to elevate a denied run")
	return cmd
}

func (a *app) run(cmd *cobra.Command, f *runFlags, args []string, s *session) (*cordon.Result, error) {
	ctx, command := cmd.Context(), s.streams
	command.Args, command.Env = args, f.env
	shell := cmd.Flags().Changed("command")
	switch {
	case shell && len(args) > 0:
		return nil, usage(cmd, "-c takes one text; put quotes around all of it")
	case shell:
		command.Args = cordon.Shell(f.shell).Args
	case len(args) == 0:
		return nil, usage(cmd, "name a program after --, or give shell text with -c")
	}
	if here := paths.Canonical("."); paths.Within(here, f.workspaceDir()) {
		command.Dir = here
	}
	c, err := a.load(ctx, &f.policyFlags)
	if err == nil && f.backend != "local" {
		err = &cordon.Refusal{Gate: cordon.GateArguments, Message: "there is no backend named " + f.backend, Hint: "use --backend local"}
	}
	if err != nil {
		return nil, a.runner(nil).Refuse(ctx, command, f.workspaceDir(), asRefusal(err))
	}
	if len(c.Ignored) > 0 {
		notice("%s is not trusted, so %s had no effect; `cordon policy` lists what, and `cordon trust` in that folder accepts it",
			display.Line(c.Ignored[0].Origin), plural(len(c.Ignored), "rule"))
	}
	r := a.runner(c)
	result, err := r.Run(ctx, command, c.Policy)
	if err == nil && result.ExitCode == 127 && len(args) == 1 && strings.Contains(args[0], " ") && !a.json {
		notice("to run shell text, put it after -c")
	}
	if err != nil || f.noOffer {
		return result, err
	}
	return a.offer(ctx, r, s, result)
}

// offer asks a person at the terminal to elevate a denied run, for as long as they agree.
func (a *app) offer(ctx context.Context, r *runner.Runner, s *session, result *cordon.Result) (*cordon.Result, error) {
	for result.Elevation != nil && result.Status == cordon.StatusExited && !a.json && canAsk() {
		next, err := r.Elevate(ctx, s.elevation(result.ID))
		if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
			if refusal.Gate != cordon.GateApproval {
				a.report(refusal)
			}
			break
		}
		if result = next; err != nil {
			return result, err
		}
	}
	return result, nil
}

// withSession does what run and elevate share, before and after a run.
func (a *app) withSession(resultPath, workspace string, run func(*session) (*cordon.Result, error)) error {
	file, err := openResultFile(resultPath, workspace)
	if err != nil {
		return &cordon.Refusal{Gate: cordon.GateArguments, Message: "--result: " + err.Error(), Hint: "name a file in a folder that you can write to"}
	}
	s := newSession(a.json)
	result, err := run(s)
	if result == nil {
		return errors.Join(err, file.write(errorDocument{asRefusal(err)}))
	}
	if a.json {
		err = errors.Join(err, writeJSON(os.Stdout, result))
	} else {
		explain(result)
	}
	a.status = result.ExitCode
	// Standard output has its one document already.
	if err = errors.Join(err, file.write(result)); err != nil {
		notice("%s", display.Line(err.Error()))
		a.status = exitRefused
	}
	return nil
}
