package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/runner"
)

// hookDeadline ends before any agent's own time-out, after which it would run the command as it was.
const hookDeadline = 20 * time.Second

func (a *app) hookCommand() *cobra.Command {
	var f hookFlags
	var deadline time.Duration
	cmd := &cobra.Command{
		Use:   "hook AGENT",
		Short: "Answer an agent's hook, so that its shell tool runs confined",
		Long: `Answer an agent's hook, so that its shell tool runs confined.

The agent runs this, once "cordon init AGENT" has set it up. It reads one event as JSON
and prints the answer. If it cannot, it exits 2, which blocks the command.`,
		Example: `  echo '{"hook_event_name":"PreToolUse","cwd":"'$PWD'","tool_name":"Bash",` +
			`"tool_input":{"command":"make"}}' | cordon hook claude`,
		ValidArgs: hook.Names(),
		Args:      cobra.ArbitraryArgs,
		// A panic needs no handler: Go's own exit status for it is the one that blocks.
		RunE: func(cmd *cobra.Command, args []string) error {
			timer := time.AfterFunc(deadline, func() {
				os.Exit(hookStatus(fmt.Errorf("the hook had no answer after %v", deadline)))
			})
			defer timer.Stop()
			a.status = hookStatus(a.hook(cmd, &f, args))
			return nil
		},
	}
	cmd.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		a.status = hookStatus(err)
		return nil
	})
	f.add(cmd)
	cmd.Flags().StringVar(&f.workspace, "workspace", "",
		"the workspace `DIR`, which the agent must work in (default: the agent's project)")
	cmd.Flags().BoolVar(&f.strictTemp, "strict-temp", false,
		"take no owner-only file in /tmp for the agent's because of its name; init sets this")
	cmd.Flags().DurationVar(&deadline, "deadline", hookDeadline,
		"block the command after this `DURATION` without an answer; keep it under the agent's time-out")
	cmd.AddCommand(a.hookRunCommand())
	return cmd
}

// hookStatus reports an error in the way that blocks the tool.
func hookStatus(err error) int {
	if err == nil {
		return 0
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok && refusal.Hint != "" {
		err = fmt.Errorf("%s; %s", refusal.Message, refusal.Hint)
	}
	notice("the command was not run: %s", textfmt.Line(err.Error()))
	return hook.ExitBlock
}

func (a *app) hook(cmd *cobra.Command, f *hookFlags, args []string) error {
	if len(args) != 1 {
		return usage(cmd, "name one agent: %s", strings.Join(hook.Names(), ", "))
	}
	agent, err := hook.Find(args[0])
	if err != nil {
		return err
	}
	call, err := agent.Read(cmd.InOrStdin())
	if call == nil {
		return err
	}
	session := hook.Session{Agent: agent.Name, ID: call.Session}
	if call.Wrote != nil {
		claimTemp(session, call.Wrote)
		return nil
	}
	if call.Ended {
		hook.StateIn(trail.DefaultDir()).EndSession(call.Session)
		a.stopSession(cmd.Context(), session.SandboxName())
		return nil
	}
	launcher, err := f.launcher(cmd, call.Workspace)
	if err != nil {
		return err
	}
	if pinned := launcher.Workspace; pinned != "" {
		if !paths.Within(call.Workspace, pinned) {
			return fmt.Errorf("the hook was set up for %s, and %s works in %s; a person can run `cordon init %s` there",
				pinned, agent.Title, call.Workspace, agent.Name)
		}
		call.Workspace = pinned
	}
	expectRun(session, call.Workspace, f.in)
	if !f.strictTemp {
		mentionTemp(session, call.Command)
	}
	answer, err := a.hookAnswer(cmd.Context(), call, launcher.For(agent))
	if err != nil {
		return err
	}
	return writeJSON(os.Stdout, answer)
}

func (a *app) hookAnswer(ctx context.Context, call *hook.Call, l hook.Launcher) (any, error) {
	id, elevates := call.Elevates()
	if elevates {
		run, err := a.trail().Run(ctx, id)
		if err != nil && !errors.Is(err, trail.ErrNoRun) {
			return nil, err
		}
		elevates = run.ID == id && run.Policy != nil && run.Policy.Workspace == call.Workspace
	}
	if !elevates {
		if err := call.ReadLimits(); err != nil {
			return nil, err
		}
		return call.Confine(l, hook.StateIn(trail.DefaultDir()))
	}
	if !call.Prompts {
		const format = "Cordon: run %s asks for more access. To answer within %v, see `cordon approvals` in another terminal."
		return call.Allow(l.Request(id), fmt.Sprintf(format, id, l.Wait))
	}
	e := runner.Elevation{Run: id}
	c, err := a.loadElevation(ctx, &e)
	if err != nil {
		return nil, err
	}
	request, err := a.runner(c, nil).Question(ctx, e) // the record has it only in redacted form
	if err != nil {
		return nil, err
	}
	return call.Ask(l.Approved(id), requestText(request, os.Stdout))
}
