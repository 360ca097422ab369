package hook

import (
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/front/hook/rules"
)

// A Launcher makes the command lines that an agent runs. Where an agent has to
// be told to allow them, it is told their start. That includes "--", after which
// a flag can only narrow the run.
type Launcher struct {
	// Binary is the absolute path of cordon.
	Binary string
	// Workspace, if set, is the only one, and so is part of what is allowed.
	Workspace string
	// Flags pass to every run.
	Flags []string
	// Wait is how long an elevation waits in the approvals.
	Wait time.Duration

	protect []string
}

// For returns the launcher whose runs also protect what this agent obeys.
func (l Launcher) For(agent Agent) Launcher {
	l.protect = agent.obeys
	return l
}

// UsualWait ends before the two minutes that agents give a command.
const UsualWait = 90 * time.Second

// Hook is the command line of the hook itself.
func (l Launcher) Hook(agent Agent) []string {
	args := slices.Concat([]string{l.Binary, "hook", agent.Name}, l.Flags)
	if l.Workspace != "" {
		args = append(args, "--workspace", l.Workspace)
	}
	if l.Wait != UsualWait {
		args = append(args, "--wait", l.Wait.String())
	}
	return append(args, "--strict-temp")
}

// Starts lists how the command lines begin that need no prompt.
func (l Launcher) Starts() [][]string {
	run := l.run()
	if l.Workspace != "" {
		run = append(run, l.Workspace)
	}
	return [][]string{run, l.request()}
}

func (l Launcher) run() []string {
	var flags []string
	for _, name := range l.protect {
		flags = append(flags, "--protect", name)
	}
	return slices.Concat([]string{l.Binary, "hook", "run"}, l.Flags, flags, []string{"--"})
}

func (l Launcher) request() []string {
	return []string{l.Binary, "elevate", "--wait", l.Wait.String(), "--"}
}

// runFor runs the call's command confined, whatever it says. The person's limits
// come last, so that the line still starts as the agent was told to allow.
func (l Launcher) runFor(c *Call) []string {
	args := append(l.run(), c.Workspace, c.Command)
	if c.Limits.ReadOnly {
		args = append(args, "--read-only")
	}
	if c.Limits.ReadOnly && c.Limits.Warning != "" {
		args = append(args, "--warning", c.Limits.Warning)
	}
	for _, path := range c.Limits.Protect {
		args = append(args, "--protect", paths.QuoteGlob(path))
	}
	if c.Limits.Rule.Decision == rules.Ask && !c.agent.asks {
		args = append(args, "--confirm", l.Wait.String())
	}
	if c.Limits.Rule.Decision == rules.Ask && c.agent.asks {
		args = append(args, "--asked")
	}
	if session, ok := c.session(); ok {
		args = append(args, "--session", session.String())
	}
	if c.link != "" {
		args = append(args, "--link", c.link)
	}
	if c.link != "" && c.Limits.resetReason != "" {
		args = append(args, "--reset-reason", c.Limits.resetReason)
	}
	return args
}

// Request files the elevation of a run in the approvals.
func (l Launcher) Request(run string) []string { return append(l.request(), run) }

// Approved elevates a run. It is only for [Call.Ask].
func (l Launcher) Approved(run string) []string { return []string{l.Binary, "elevate", "--yes", run} }

// Elevates returns RUN if the whole command is `cordon elevate RUN`.
func (c *Call) Elevates() (run string, ok bool) {
	run, ok = strings.CutPrefix(strings.Trim(c.Command, " \n"), "cordon elevate ")
	return run, ok && run != "" && strings.Trim(run, "abcdefghijklmnopqrstuvwxyz0123456789") == ""
}
