package cli

import (
	"context"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/hook"
	"github.com/cordon-run/cordon/internal/host/sharedtemp"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/linux/daemon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/runner"
)

// startInside takes `cordon hook start`, which runs confined and must not touch Cordon's state.
func startInside(args []string) (status int, taken bool) {
	if len(args) < 2 || args[0] != "hook" || args[1] != "start" {
		return 0, false
	}
	return hook.Start(args[2:]), true
}

// warmUp gives a second core something to do while `cordon hook run` reads its flags and its policy.
func warmUp(args []string) {
	if len(args) > 2 && slices.Equal(args[:2], []string{"hook", "run"}) {
		go daemon.Warm()
	}
}

// expectRun has the session's daemon start the supervisor of the command that is about to come.
func expectRun(session hook.Session, workspace, in string) {
	if session.ID != "" && in == "" {
		daemon.Expect(trail.DefaultDir(), workspace, session.SandboxName())
	}
}

// claimTemp lets the session's commands change the files that its agent has just made in /tmp.
func claimTemp(session hook.Session, files []string) {
	claims := sharedtemp.ClaimsIn(trail.DefaultDir(), session.SandboxName())
	for _, file := range files {
		claims.Add(access.TempDir, file)
	}
}

// mentionTemp lets them read the new files of mktemp's that the model names. That is a guess at what the
// agent's tools have made, for a hook that `cordon init` has not set up together with the one that reports it.
func mentionTemp(session hook.Session, text string) {
	sharedtemp.ClaimsIn(trail.DefaultDir(), session.SandboxName()).Mention(access.TempDir, text)
}

// enterSession puts a hooked command in its session's sandbox, with the session's variables.
func (a *app) enterSession(
	ctx context.Context, r *runner.Runner, c *config.Config, f *hookRunFlags, command *cordon.Command,
) {
	backend, isLocal := cordon.As[cordon.Resuming](r.Backend)
	if !isLocal {
		return
	}
	c.Policy.Hooked = true
	if sandbox, ok := sessionSandbox(ctx, r, backend, c, f); ok {
		own := f.session.OwnTemp()
		c.Policy.Sandbox = sandbox.Name
		c.Policy.Files.Read = slices.Concat(c.Policy.Files.Read, own.Read)
		c.Policy.Files.Write = slices.Concat(c.Policy.Files.Write, own.Write)
		variables := hook.Variables(statedir.ResumableDir(trail.DefaultDir(), sandbox.ID))
		useVariables(r, variables, command, f.asked || f.confirm > 0)
	}
}

// useVariables gives a command the session's variables and functions, and keeps its changes to them.
func useVariables(r *runner.Runner, variables hook.Variables, command *cordon.Command, asked bool) {
	text := command.Args[len(command.Args)-1]
	exports, mayChange := variables.For(text)
	if asked {
		var shadowing []string
		exports, shadowing = hook.WithoutShadowing(exports)
		if len(shadowing) > 0 {
			notice("a command that the user approves runs the programs, and not the session's functions: %s",
				textfmt.Some(shadowing, 3))
		}
	}
	command.Exports = exports
	if mayChange {
		r.Backend = variables.Track(r.Backend, asked)
	}
}

// sessionSandbox starts the sandbox if this is the session's first command.
func sessionSandbox(
	ctx context.Context, r *runner.Runner, backend cordon.Resuming, c *config.Config, f *hookRunFlags,
) (cordon.Sandbox, bool) {
	if f.session.ID == "" || f.in != "" {
		return cordon.Sandbox{}, false
	}
	if sandbox, found := backend.FindSandbox(f.workspaceDir(), f.session.SandboxName()); found {
		return sandbox, true
	}
	sandbox, err := r.StartSandbox(ctx, f.session.Sandbox(c.Policy.Workspace))
	if err == nil {
		return sandbox, true
	}
	// The run itself meets any other refusal, and puts it on record.
	if refusal := asRefusal(err); refusal.Gate == "" || refusal.Gate == cordon.GateArguments {
		notice("nothing of this command lasts to the next, as the session has no sandbox: %s", textfmt.Line(refusal.Message))
	}
	return sandbox, false
}
