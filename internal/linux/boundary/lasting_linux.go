package boundary

import (
	"fmt"
	"os"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Lasting is what the runs of a lasting sandbox have in common.
type Lasting struct {
	// Namespaces and Network are nil on a host that allows no namespaces, where Peers takes their place.
	Namespaces *initproc.SharedNamespaces
	Network    *egress.Network
	Peers      broker.Peers
	Dir        *statedir.Lasting
	// WorkspaceTemp is as in [cordon.Sandbox].
	WorkspaceTemp bool
	// These are as in [broker.Config].
	Published func(port uint16) bool
	Binding   func()
	// Making is [observer.Recorder.Making].
	Making func(path string)

	next expected
}

// sharedNamespaces is the tier with namespaces for a run in a lasting sandbox. The run
// has its own mounts, and shares the processes, the network and /tmp.
type sharedNamespaces struct {
	namespaces
	lasting *Lasting
	// sharedTemp is nil until it is open.
	sharedTemp *statedir.Folders
}

func (t *sharedNamespaces) spawn() (*initproc.Sandbox, error) { return t.lasting.spawn() }

func (t *sharedNamespaces) makePlan() (plan initproc.Plan, err error) {
	if !t.lasting.WorkspaceTemp {
		t.sharedTemp, err = t.lasting.Dir.Open()
		if err != nil {
			return plan, fmt.Errorf("make the private temp folder: %w", err)
		}
		t.temp = t.sharedTemp
	}
	// Other runs' unix sockets are reached through the broker.
	plan, err = t.planWithScope(notify.Connects)
	if err != nil {
		return plan, err
	}
	plan.Landlock.Signals = true
	plan.Mounts.Steps, err = t.withTempCaches(plan.Mounts.Steps)
	if err != nil {
		return plan, fmt.Errorf("share the workspace's tool caches, which `cordon clean` empties: %w", err)
	}
	return plan, nil
}

// withTempCaches adds the caches that the workspace keeps in its private /tmp, for tools that have
// none on the host. The sandbox's own /tmp gets only a symlink, so a command can still empty it.
func (t *sharedNamespaces) withTempCaches(steps []mounts.Step) ([]mounts.Step, error) {
	ownTemp := slices.ContainsFunc(steps, func(step mounts.Step) bool { return step.Source == t.temp.Temp })
	ownShm := slices.ContainsFunc(steps, func(step mounts.Step) bool { return step.Kind == mounts.SharedMemory })
	if !ownTemp || t.lasting.WorkspaceTemp {
		return steps, nil
	}
	const target = "/dev/shm/" + statedir.TempCachesName
	onHost := t.temp.Temp + "/" + statedir.TempCachesName
	if !ownShm {
		if was, _ := os.Readlink(onHost); was == target {
			_ = os.Remove(onHost) // it would lead nowhere
		}
		return steps, nil
	}
	_ = os.Symlink(target, onHost) // it stays for the next run, and reserve deals with anything else there
	source, err := t.dirs.TempCaches()
	if err != nil {
		return nil, err
	}
	bind := mounts.Step{Source: source, Target: target, Writable: true, Placeholder: true}
	link := mounts.Step{
		Kind:        mounts.Link,
		Source:      bind.Target,
		Target:      access.TempDir + "/" + statedir.TempCachesName,
		Placeholder: true,
	}
	return append(steps, bind, link), t.reserve(link)
}

func (t *sharedNamespaces) openNetwork() (*egress.Network, error) { return t.lasting.Network, nil }

func (t *sharedNamespaces) configureBroker(config *broker.Config) {
	t.namespaces.configureBroker(config)
	config.Tier = &broker.Namespaces{Temp: t.temp.Temp, Rebind: t.rebind, Shared: true}
}

func (*sharedNamespaces) closeNetwork() {}

func (t *sharedNamespaces) close() error {
	if t.sharedTemp == nil {
		return nil
	}
	defer func() { t.sharedTemp = nil }()
	return t.sharedTemp.Close()
}

// ReleaseTemp removes the run's mount points from the sandbox's /tmp, between Report and Close.
func (b *Boundary) ReleaseTemp() {
	if tier, ok := b.tier.(*sharedNamespaces); ok {
		_ = tier.close() // it only unlocks
	}
}

// Left gets a value if a command in a lasting sandbox ends before its other processes.
func (b *Boundary) Left() <-chan initproc.Exit { return b.sandbox.Left }

// SweepAtExit sets aside what such a command has planted, while its other processes go on.
func (b *Boundary) SweepAtExit() { b.broker.Sweep(b.surveyAfter) }

// Sweep sets aside what they have planted since. It walks no directory, so it can be called often.
func (b *Boundary) Sweep() { b.broker.Sweep(func() {}) }

// showHostTemp lets the command use those of [Spec.HostTemp] that the policy says nothing else of.
func (b *Boundary) showHostTemp() {
	if b.spec.Policy.Files.ReadScope != cordon.ReadAll {
		return
	}
	var shown cordon.Grant
	isReadable := func(node access.Node) bool { return node.Read && !paths.WithinAny(node.Path, b.spec.PrivateTemp) }
	for _, path := range b.spec.HostTemp.Read {
		plain := b.rules.At(path).Rule == cordon.RuleHostTemp && !slices.ContainsFunc(b.rules.Below(path), isReadable)
		writable := slices.Contains(b.spec.HostTemp.Write, path) && b.rules.Grantable(cordon.OpWrite, path)
		switch {
		case !plain || !b.rules.Grantable(cordon.OpRead, path):
		case writable:
			shown.Write = append(shown.Write, path)
		default:
			shown.Read = append(shown.Read, path)
		}
	}
	if shown.Empty() {
		return
	}
	// Without them, the command gets a denial for the one that it wants.
	if wider, err := b.rules.With(shown); err == nil {
		b.rules = wider
	}
}
