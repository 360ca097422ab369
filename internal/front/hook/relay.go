package hook

import "github.com/cordon-run/cordon/internal/front/hook/rules"

// Relayed is a command that the hook of a confined agent has handed to the process outside.
type Relayed struct {
	Session            Session
	Workspace, Command string
	// These are as in [Limits]. Confirm is for an ask rule, and Asked for one that the agent's prompt has put.
	ReadOnly, Confirm, Asked bool
	Protect                  []string
	Warning                  string
	// TracksDir asks for a symlink to the folder that the command ends in.
	TracksDir   bool
	ResetReason string
}

// Issue returns the command line that runs it, and where that will leave the symlink.
func (r Relayed) Issue(l Launcher, state State) (args []string, link string, err error) {
	c := &Call{Workspace: r.Workspace, Command: r.Command}
	c.Limits = Limits{ReadOnly: r.ReadOnly, Protect: r.Protect, Warning: r.Warning, resetReason: r.ResetReason}
	if r.Confirm || r.Asked {
		c.Limits.Rule.Decision = rules.Ask
		c.agent.asks = !r.Confirm
	}
	if r.TracksDir {
		c.link = state.newLink(r.Session.ID)
	}
	args = append(l.runFor(c), "--session", r.Session.String())
	return args, c.link, state.Issue(args[1:])
}
