package hook

import (
	"slices"
	"strings"
	"time"
)

// A Launcher makes the command lines that an agent runs. Where an agent has to
// be told to allow them, it is told their start. That includes "--", so that no
// flag can be added to what was allowed.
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
	return args
}

// Starts lists how the command lines begin that need no prompt.
func (l Launcher) Starts() [][]string {
	run := l.run()
	if l.Workspace != "" {
		run = append(run, l.Workspace)
	}
	return [][]string{run, l.request()}
}

func (l Launcher) run(flags ...string) []string {
	for _, name := range l.protect {
		flags = append(flags, "--protect", name)
	}
	return slices.Concat([]string{l.Binary, "hook", "run"}, l.Flags, flags, []string{"--"})
}

func (l Launcher) request() []string {
	return []string{l.Binary, "elevate", "--wait", l.Wait.String(), "--"}
}

// Run runs the call's command confined, whatever it says.
func (l Launcher) Run(c *Call) []string {
	if c.Planning {
		return append(l.run("--mode", "read-only"), c.Workspace, c.Command)
	}
	return append(l.run(), c.Workspace, c.Command)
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
