package cli

import (
	"cmp"
	"context"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/runner"
)

// hookRunFlags has the flags of run, and those that the hook puts after the text.
type hookRunFlags struct {
	runFlags
	session hook.Session
	warning string
	confirm time.Duration
	// asked says that the agent's own prompt has asked what confirm would.
	asked bool
	// link is where to leave a symlink to the final directory. resetReason, if set, is why that must be the first.
	link, resetReason string
}

// hookRunCommand is run as a hook calls it. Its words are for a model, and no
// flag that widens can follow the "--" up to which an agent has been told to allow it.
func (a *app) hookRunCommand() *cobra.Command {
	var f hookRunFlags
	cmd := &cobra.Command{
		Use:    "run [flags] -- WORKSPACE TEXT [limits]",
		Short:  "Run an agent's shell text confined",
		Hidden: true,
		Args:   cobra.MinimumNArgs(2),
		RunE: func(cmd *cobra.Command, args []string) error {
			f.workspace = args[0]
			if err := f.parseLimits(cmd, args[2:]); err != nil {
				return err
			}
			expectRun(f.session, f.workspaceDir(), f.in) // again, as a person may have been asked meanwhile
			a.enterSandbox(cmd, &f.runFlags)
			_ = cmd.Flags().Set("ask", "false") // an agent's terminal is the model's to type at
			var denied cordon.Result
			err := a.runAndPrint("", f.workspaceDir(), func(s *session) (*cordon.Result, error) {
				result, err := a.hookRun(cmd, &f, args[1], s)
				return withoutDenials(result, &denied), err
			})
			if denied.Restricted && f.warning != "" {
				notice("tell the user: %s", textfmt.Line(f.warning))
			}
			tellModel(&denied)
			return err
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error { return err })
	f.add(cmd)
	protect := &keyFlag{config.Flag{Name: "--protect", Key: "files.protect", List: true}, "NAME"}
	f.keyed = append(f.keyed, protect)
	cmd.Flags().Var(protect, "protect", "also protect this in the workspace; repeatable")
	return cmd
}

func (f *hookRunFlags) parseLimits(cmd *cobra.Command, args []string) error {
	limits := new(cobra.Command).Flags()
	readOnly := limits.Bool("read-only", false, "change nothing in the workspace")
	limits.AddFlag(cmd.Flag("protect"))
	limits.StringVar(&f.warning, "warning", "", "what to say after a denial")
	limits.DurationVar(&f.confirm, "confirm", 0, "wait this long for a person to approve the command")
	limits.BoolVar(&f.asked, "asked", false, "a person has approved the command at the agent's prompt")
	limits.StringVar(&f.link, "link", "", "where to leave a symlink to the folder that the text ends in")
	limits.StringVar(&f.resetReason, "reset-reason", "", "why that symlink must lead to where the text started")
	limits.Func("session", "the agent, its process and its session", func(text string) (err error) {
		f.session, err = hook.ParseSession(text)
		return err
	})
	if err := limits.Parse(args); err != nil {
		return usage(cmd, "%v", err)
	}
	if *readOnly {
		return cmd.Flags().Set("mode", string(cordon.ModeReadOnly))
	}
	return nil
}

func (a *app) hookRun(cmd *cobra.Command, f *hookRunFlags, text string, s *session) (*cordon.Result, error) {
	ctx, workspace, here := cmd.Context(), f.workspaceDir(), paths.Canonical(".")
	if !hook.StateIn(trail.DefaultDir()).Issued(a.args) {
		return nil, cordon.GateArguments.Refuse(
			"give the plain command; if that is not confined, a person must trust the hook in the agent",
			"this line is not one that Cordon's hook has written in the last hour, says %s", trail.DefaultDir())
	}
	// Run would start at the workspace's top, where the text means something else.
	if !paths.Within(here, workspace) {
		return nil, cordon.GateArguments.Refuse("start in the workspace, and use cd in the command",
			"the working folder %s is outside the workspace %s", here, workspace)
	}
	command, c, err := a.prepare(cmd, &f.runFlags, cordon.Shell(text).Args, s)
	if err != nil {
		return nil, a.runner(nil, nil).Refuse(ctx, command, workspace, asRefusal(err))
	}
	if f.confirm > 0 {
		c.ApprovalTimeout = f.confirm
	}
	r := a.runner(c, awaitPerson(cmp.Or(c.ApprovalTimeout, 5*time.Minute), s))
	if f.confirm > 0 {
		requireApproval(r)
	}
	var tracker hook.DirTracker
	if f.link != "" {
		r.Backend = tracker.Wrap(r.Backend)
	}
	a.enterSession(ctx, r, c, f, &command)
	result, err := r.Run(ctx, command, c.Policy)
	// As in Claude Code's own shell, a command that fails leaves the folder as it was.
	if f.link == "" || err != nil || result.ExitCode != 0 {
		return result, err
	}
	next, reset := tracker.Next(here, workspace)
	switch {
	case f.resetReason != "" && next != here:
		next = here
		notice("the shell's folder was reset to %s, as %s", textfmt.Word(next), textfmt.Line(f.resetReason))
	case reset:
		notice("the shell's folder was reset to %s, as the command ended outside the workspace", textfmt.Word(next))
	}
	_ = os.Remove(f.link) // it is there if this line has run before
	return result, os.Symlink(next, f.link)
}

// requireApproval makes the command wait in the approvals, unless the policy is stricter still.
func requireApproval(r *runner.Runner) {
	if r.Levels == nil {
		r.Levels = map[runner.Tool]runner.Level{}
	}
	if r.Levels[runner.ToolRunCommand] != runner.LevelBlocked {
		r.Levels[runner.ToolRunCommand] = runner.LevelAsk
	}
}

// awaitPerson never asks at the terminal, where the model could answer.
func awaitPerson(wait time.Duration, s *session) runner.ApproverFunc {
	return func(ctx context.Context, request runner.Request) (runner.Answer, error) {
		notice("%s; waiting up to %v for a person to run: cordon approve %s", summary(request), wait, request.ID)
		runner.Unattended(ctx)
		select {
		case <-s.streams.Signals:
			return runner.Answer{}, cordon.GateApproval.Refuse("", "a signal came before an answer")
		case <-ctx.Done():
			return runner.Answer{}, unprompted(ctx, request)
		}
	}
}
