package local

import (
	"fmt"
	"os"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/landlock"
	"github.com/cordon-run/cordon/internal/mounts"
	"github.com/cordon-run/cordon/internal/observer"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/sandboxinit"
	"github.com/cordon-run/cordon/internal/seccomp"
)

// missingCaches says that a host's tool cache could not be shown.
const missingCaches = "host-caches"

// plan turns the rules into what the sandbox's first process does.
func (r *run) plan() (sandboxinit.Plan, error) {
	steps, err := r.mountSteps()
	if err != nil {
		return sandboxinit.Plan{}, err
	}
	resolver, err := r.resolverSteps()
	if err != nil {
		return sandboxinit.Plan{}, fmt.Errorf("write the sandbox's resolver settings: %w", err)
	}
	steps = append(steps, resolver...)
	entries := slices.ContainsFunc(r.rules.Nodes, func(node access.Node) bool { return r.rules.Entry(node.Path) })
	plan := sandboxinit.Plan{
		Mounts: mounts.Plan{
			EmptyRoot: !r.rules.Nodes[0].Read, Steps: steps, Covers: r.covers(), SharedMemory: r.policy.Limits.Memory,
			Superuser: os.Geteuid() == 0, BindsLater: entries || r.asks(),
		},
		Landlock: r.landlockRules(),
		Args:     r.cmd.Args, Dir: r.cmd.Dir, Streams: r.streams.Kinds,
		Memory: r.policy.Limits.Memory, MaxProcs: r.policy.Limits.MaxProcs,
	}
	plan.Env, plan.Instead = r.environment(steps)

	baseline := seccomp.Baseline()
	if r.connects() {
		baseline = append(baseline, seccomp.NoUnixDatagrams()...)
	} else {
		plan.Fallback = seccomp.Compile(baseline)
	}
	switch {
	case r.policy.Observe == cordon.ObserveAll || r.policy.Observe == "":
		r.scope = observer.Reads
		// A search of the workspace would meet such a file.
		if slices.ContainsFunc(steps, func(step mounts.Step) bool {
			return step.Kind == mounts.Hide && paths.Within(step.Target, r.rules.Workspace) && !paths.IsDir(step.Target)
		}) {
			r.scope = observer.Walks
		}
	case r.policy.Observe == cordon.ObserveWrites || entries:
		r.scope = observer.Writes
	case r.connects() || len(r.rules.Hosts) > 0:
		r.scope = observer.Connects
	}
	plan.Filter, plan.Listen = seccomp.Compile(append(baseline, observer.Filter(r.scope)...)), r.scope != observer.Nothing
	return plan, nil
}

// connects reports whether it falls to the observer to close the host's sockets.
func (r *run) connects() bool { return r.abi < landlock.SocketABI }

func (r *run) landlockRules() landlock.Rules {
	rules := landlock.Rules{ABI: r.abi, Write: []string{"/dev", "/proc"}, Sockets: r.rules.Sockets}
	if r.asks() {
		rules.Write = append(rules.Write, r.ceilingFolders()...)
	}
	for _, node := range r.rules.Nodes {
		if node.Write {
			rules.Write = append(rules.Write, node.Path)
		}
		if !r.rules.Entry(node.Path) {
			continue
		}
		// A rule is tied to a file, and this one may come and go. The folder around
		// it stays read-only by its mount.
		folder := paths.Parent(node.Path)
		if !node.Outer.ShowsHost() {
			rules.Write = append(rules.Write, r.rules.Root(folder))
		}
		for !paths.IsDir(folder) {
			folder = paths.Parent(folder)
		}
		rules.Write = append(rules.Write, folder)
	}
	return rules
}
