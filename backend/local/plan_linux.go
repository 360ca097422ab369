package local

import (
	"fmt"
	"os"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/observer"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// plan turns the rules into the boundary that the sandbox's first process builds.
func (c *cell) plan() (initproc.Plan, error) {
	if c.bare != nil {
		return c.planBare()
	}
	steps, err := c.mountSteps()
	if err != nil {
		return initproc.Plan{}, err
	}
	resolver, err := c.resolverSteps()
	if err != nil {
		return initproc.Plan{}, fmt.Errorf("write the sandbox's resolver settings: %w", err)
	}
	steps = append(steps, resolver...)
	entries := slices.ContainsFunc(c.rules.Nodes, func(node access.Node) bool { return c.rules.Entry(node.Path) })
	plan := initproc.Plan{
		Mounts: mounts.Plan{
			EmptyRoot: !c.rules.Nodes[0].Read, Layers: c.layers, Steps: steps, Covers: c.covers(), SharedMemory: c.policy.Limits.Memory,
			Superuser: os.Geteuid() == 0, BindsLater: entries || c.asks(),
		},
		Landlock: c.landlockRules(),
	}

	baseline := seccomp.Baseline()
	if c.connects() {
		baseline = append(baseline, seccomp.NoUnixDatagrams()...)
	} else {
		plan.Fallback = seccomp.Compile(slices.Concat(baseline, observer.Filter(observer.Nothing)))
	}
	switch c.scope = c.wantedScope(); {
	case c.scope != observer.Nothing:
	case entries || len(c.layers) > 0:
		c.scope = observer.Writes
	case c.connects() || len(c.rules.Hosts) > 0 || c.shared != nil:
		c.scope = observer.Connects
	}
	plan.Filter, plan.Listen = seccomp.Compile(append(baseline, observer.Filter(c.filteredScope())...)), c.scope != observer.Nothing
	return plan, nil
}

// command is what the first process needs besides its plan.
func (c *cell) command(plan initproc.Plan) initproc.Command {
	command := initproc.Command{
		Args: c.cmd.Args, Dir: c.cmd.Dir, Streams: c.kinds, Memory: c.policy.Limits.Memory, MaxProcs: c.policy.Limits.MaxProcs, Umask: c.umask,
	}
	if command.Env, command.Instead = c.environment(plan.Mounts.Steps); c.bare != nil {
		command.Env = c.withHostModules(command.Env)
	}
	return command
}

// wantedScope is what the policy wants reported.
func (c *cell) wantedScope() observer.Scope {
	switch {
	case c.policy.Observe == cordon.ObserveOff:
		return observer.Nothing
	case c.policy.Observe == cordon.ObserveWrites:
		return observer.Writes
	case mayWalkOutside(c.cmd.Args, c.rules):
		return observer.Walks
	// A search of the workspace would meet such a file.
	case slices.ContainsFunc(c.rules.Below(c.rules.Workspace), func(n access.Node) bool {
		hidden := !n.Read && n.Outer.ShowsHost() && !c.rules.IsMasked(n.Path)
		return hidden && !paths.Absent(n.Path) && !paths.IsDir(n.Path)
	}):
		return observer.Walks
	}
	return observer.Reads
}

// filteredScope is what the observer must see. Git changes the repository's config through
// the observer, so it also has to read a masked one there, and not from a copy that is out of date.
func (c *cell) filteredScope() observer.Scope {
	changesMasked := func(n access.Node) bool { return n.Guarded() && c.rules.IsMasked(n.Path) }
	if c.scope == observer.Writes && slices.ContainsFunc(c.rules.Nodes, changesMasked) {
		return observer.Reads
	}
	return c.scope
}

// connects reports whether it falls to the observer to close the host's sockets.
func (c *cell) connects() bool { return c.abi < landlock.SocketABI || c.bare != nil }

func (c *cell) landlockRules() landlock.Rules {
	rules := landlock.Rules{ABI: c.abi, Write: []string{"/dev", "/proc"}, Sockets: c.rules.Sockets, Signals: c.shared != nil}
	if c.asks() {
		rules.Write = append(rules.Write, c.ceilingFolders()...)
	}
	for _, node := range c.rules.Nodes {
		if node.Write {
			rules.Write = append(rules.Write, node.Path)
		}
		if !c.rules.Entry(node.Path) {
			continue
		}
		// A rule is tied to a file, and this one may come and go. The folder around
		// it stays read-only by its mount.
		folder := paths.Parent(node.Path)
		if !node.Outer.ShowsHost() {
			rules.Write = append(rules.Write, c.rules.Root(folder))
		}
		for !paths.IsDir(folder) {
			folder = paths.Parent(folder)
		}
		rules.Write = append(rules.Write, folder)
	}
	return rules
}
