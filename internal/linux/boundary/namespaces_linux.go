package boundary

import (
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/spread"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// namespaces is the tier in which a run has namespaces of its own, and mounts hide and protect.
type namespaces struct {
	*Boundary
	network *egress.Network
	// spread is nil if Landlock leaves all reading to the mounts.
	spread *spread.Spread
}

func (*namespaces) name() cordon.Tier { return cordon.TierNamespaces }

func (*namespaces) spawn() (*initproc.Sandbox, error) { return initproc.Spawn() }

func (t *namespaces) expectCaches(workspace, home string, dirs []string) error {
	return t.mountCachesEarly(workspace, home, dirs)
}

func (t *namespaces) makePlan() (initproc.Plan, error) { return t.planWithScope(notify.Nothing) }

// planWithScope has the broker see at least the syscalls of a scope.
func (t *namespaces) planWithScope(least notify.Scope) (initproc.Plan, error) {
	steps, err := t.mountSteps()
	if err != nil {
		return initproc.Plan{}, err
	}
	resolver, err := t.resolverSteps(netns.ResolvConf)
	if err != nil {
		return initproc.Plan{}, err
	}
	t.scope = max(t.wantedScope(), t.neededScope(), least)
	plan := initproc.Plan{
		Mounts: mounts.Plan{
			EmptyRoot:    !t.rules.Nodes[0].Read,
			Layers:       t.spec.Layers,
			Steps:        append(steps, resolver...),
			Covers:       t.covers(),
			SharedMemory: t.spec.Policy.Limits.Memory,
			Superuser:    os.Geteuid() == 0,
			BindsLater:   t.hasEntryGrants() || t.asks(),
		},
		Landlock: t.spec.Agent.keepSymlinksOut(t.landlockRules()),
		Listen:   t.scope != notify.Nothing,
	}
	if err := t.planFileReads(&plan); err != nil {
		return initproc.Plan{}, err
	}
	baseline := seccomp.Baseline()
	plan.Fallback = t.filterWithoutListener(baseline)
	if t.brokerConnects() {
		baseline = append(baseline, noUnixDatagrams()...)
	}
	baseline = t.refusing(baseline)
	plan.Filter = seccomp.Compile(slices.Concat(baseline, notify.Filter(t.filteredScope())))
	t.planTripwires(&plan, baseline)
	return plan, nil
}

// filterWithoutListener is for a host that has taken the only listener. If Landlock cannot close the host's
// unix sockets either, the command gets no socket that could reach one: only pairs, which are connected for good.
func (t *namespaces) filterWithoutListener(baseline []seccomp.Rule) seccomp.Program {
	rules := slices.Concat(baseline, notify.Filter(notify.Nothing))
	if t.brokerConnects() {
		rules = append(rules, seccomp.Rule{
			Call: unix.SYS_SOCKET,
			When: []seccomp.Test{seccomp.Is(0, unix.AF_UNIX)},
			Then: seccomp.Fail(unix.EAFNOSUPPORT),
		})
		rules = append(rules, seccomp.NoUnixDatagrams()...)
	}
	return seccomp.Compile(rules)
}

// noUnixDatagrams refuses them, except for the pairs that the broker makes.
func noUnixDatagrams() []seccomp.Rule {
	return append(broker.DatagramPairs(), seccomp.NoUnixDatagrams()...)
}

// hasEntryGrants reports whether the command may make, replace or remove some name in a read-only directory.
func (t *namespaces) hasEntryGrants() bool {
	return slices.ContainsFunc(t.rules.Nodes, func(node access.Node) bool { return t.rules.Entry(node.Path) })
}

// brokerConnects reports whether it falls to the broker to close the host's unix sockets.
func (b *Boundary) brokerConnects() bool { return b.spec.ABI < landlock.SocketABI }

// neededScope is what the broker must see to act for the command, even if nothing is to be reported.
func (t *namespaces) neededScope() notify.Scope {
	switch {
	case t.hasEntryGrants() || len(t.spec.Layers) > 0 || t.spec.Agent != nil:
		return notify.Writes
	case t.brokerConnects() || len(t.rules.Hosts) > 0:
		return notify.Connects
	}
	return notify.Nothing
}

// filteredScope is what the filter sends. Git changes the repository's config through the broker,
// so it also has to read a masked one there, and not from a copy that is out of date.
func (t *namespaces) filteredScope() notify.Scope {
	changesMasked := func(n access.Node) bool { return n.Guarded() && t.rules.IsMasked(n.Path) }
	if t.scope == notify.Writes && slices.ContainsFunc(t.rules.Nodes, changesMasked) {
		return notify.Reads
	}
	return t.scope
}

func (t *namespaces) landlockRules() landlock.Rules {
	rules := landlock.Rules{
		ABI:                  t.spec.ABI,
		Write:                []string{"/dev", "/proc"},
		Sockets:              t.rules.Sockets,
		MountsStopTruncation: true,
	}
	if t.asks() {
		// Landlock cannot be relaxed, so for a run that asks it is drawn at the ceiling.
		ceiling := t.ceilingDirs()
		rules.Write = append(rules.Write, ceiling...)
		t.landlockAtCeiling = len(ceiling) > 0
	}
	for _, node := range t.rules.Nodes {
		if node.Write {
			rules.Write = append(rules.Write, node.Path)
		}
		if !t.rules.Entry(node.Path) {
			continue
		}
		// A rule is tied to a file, and this one may come and go. The directory around it stays read-only by its mount.
		dir := paths.Parent(node.Path)
		if !node.Outer.ShowsHost() {
			rules.Write = append(rules.Write, t.rules.Root(dir))
		}
		for !paths.IsDir(dir) {
			dir = paths.Parent(dir)
		}
		rules.Write = append(rules.Write, dir)
	}
	return rules
}

func (t *namespaces) environment() ([]string, []initproc.CacheFallback) {
	return t.redirectCaches(t.baseEnvironment(access.TempDir), access.TempDir, access.Verdict.WritesHost)
}

func (t *namespaces) openNetwork() (_ *egress.Network, err error) {
	t.network, err = egress.Open(t.inside.Sockets, t.rules.Pins)
	return t.network, err
}

func (t *namespaces) configureBroker(config *broker.Config) {
	config.Tier = &broker.Namespaces{Temp: t.temp.Temp, Rebind: t.rebind, ShowDevice: t.sandbox.ShowDevice}
	config.Guard = guard.New(t.rules, t.sandbox.Cover)
	config.Connects = t.brokerConnects()
	config.Widen = t.widenMounts
	config.Spread = t.spread
	if t.inside.Tripwires >= 0 {
		view := t.plan.Mounts
		config.Tripwires = &broker.Tripwires{Socket: t.inside.Tripwires, Gates: view.Gates, Masked: view.Masked}
		config.Filter = t.plan.Tripwires.Filter
	}
}

func (t *namespaces) closeNetwork() { t.network.Close() }

// supervisorLost has nothing to do, as the kernel or the holder ends the run's processes.
func (*namespaces) supervisorLost() {}

func (*namespaces) close() error { return nil }
