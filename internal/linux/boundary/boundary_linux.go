package boundary

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/host/activity"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/host/inspect"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/cgroup"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/observer"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Spec says what to build.
type Spec struct {
	Command cordon.Command
	Policy  cordon.Policy
	// State is Cordon's state directory.
	State string
	// ABI is the version of Landlock to enforce with.
	ABI     int
	Streams [3]initproc.Stream
	// Extra is [initproc.Command.Extra].
	Extra []int
	// Secrets are the policy's, with their values. Command.Env has their stand-ins.
	Secrets []secrets.Binding
	// Layers are set for a preview.
	Layers []mounts.Step
	// Agent is set for a whole agent.
	Agent *Agent

	// NoNamespaces chooses the tier without namespaces. HideProcesses then closes other processes' part of /proc.
	NoNamespaces, HideProcesses bool
	// NoTripwires has the listener see reads, as on a host without FUSE.
	NoTripwires bool
	// Lasting is set for a run in a lasting sandbox.
	Lasting *Lasting
	// HostTemp has places in the host's /tmp for it to read, and some of those for it to change.
	HostTemp cordon.Grant
	// PrivateTemp are other programs' files in those, which the policy hides unless a person has granted them.
	PrivateTemp []string
}

// An Asker puts a question to a person, and returns what they grant.
type Asker = func(context.Context, cordon.Question) cordon.Grant

// A Boundary confines one command. Call Build, Start, Report and Close, in that order.
type Boundary struct {
	// OnWait, if not nil, is called when Build has nothing left to do but wait for the init process.
	OnWait func()

	spec  Spec
	tier  tier
	began time.Time

	rules *access.Rules
	plan  initproc.Plan
	// scope says which syscalls are reported.
	scope notify.Scope
	// refusals are the calls that the broker fails in the filter's place.
	refusals notify.Refusals
	// movedCaches are those whose tools the environment points at a private directory.
	movedCaches []broker.MovedCache
	// missing is [cordon.Enforcement.Missing].
	missing []cordon.Guarantee
	// landlockAtCeiling is set if Landlock leaves open what an approval could grant.
	landlockAtCeiling bool

	// dirs are the workspace's private directories. temp has the run's /tmp, and differs only in a lasting sandbox.
	dirs, temp *statedir.Folders
	caches     caches
	cgroup     *cgroup.Group

	sandbox *initproc.Sandbox
	inside  *initproc.Descriptors
	gateway *egress.Gateway
	// inspector is nil unless some host has a secret or a request rule.
	inspector *inspect.Inspector
	git       *secrets.GitLogins
	ssh       sshLogins
	unsent    unsent
	guard     *guard.Guard
	broker    *broker.Broker
	recorder  *observer.Recorder
	feed      *activity.Feed
	// saver is nil if nothing is saved.
	saver *undo.Saver
}

// New returns a boundary that is not built yet.
func New(spec Spec) *Boundary {
	b := &Boundary{spec: spec, began: time.Now(), missing: []cordon.Guarantee{}}
	b.tier = chooseTier(b)
	return b
}

// Build does everything up to the start of the command. streams are the files of [initproc.Passed] streams.
// It returns the master of the command's terminal, or -1. Call Close even if it fails.
func (b *Boundary) Build(streams []int) (terminal int, err error) {
	// First, so that the new process starts up while the plan is being made.
	b.sandbox, err = b.tier.spawn()
	if err != nil {
		return -1, b.setupFailure(err)
	}
	if err := b.compileRulesWithSSH(); err != nil {
		return -1, err
	}
	if err := b.openDirs(b.rules.Workspace); err != nil {
		return -1, err
	}
	b.spec.Policy.Limits = access.WithDefaults(b.spec.Policy.Limits)
	if err := b.startInspector(); err != nil {
		return -1, err
	}
	b.plan, err = b.tier.makePlan()
	if err != nil {
		return -1, err
	}

	inside, err := b.carryOutPlan(streams)
	if err != nil {
		return -1, b.setupFailure(err)
	}
	b.inside = &inside
	b.releaseCachesAtEnd()
	if inside.Listener < 0 {
		b.scope = notify.Nothing // an outer sandbox has the only listener
	}
	b.noteMissing()

	network, err := b.tier.openNetwork()
	if err != nil {
		return inside.Terminal, err
	}
	b.gateway = network.Gateway(b.rules.Pins, egress.UpstreamFrom(b.rules.Account.Getenv))
	return inside.Terminal, b.checkSufficient()
}

// compileRules also resolves the command's directory, and checks that the rules show it.
func (b *Boundary) compileRules() (err error) {
	cmd := &b.spec.Command
	b.rules, err = access.CompileForMounts(b.spec.Policy, cmd.Env, b.layerPaths(), cacheMounter{b})
	if err != nil {
		return err
	}
	b.showHostTemp()
	if b.spec.Agent != nil {
		b.rules.Show(b.spec.Agent.Shown)
	}
	cmd.Dir = paths.Canonical(paths.Expand(cmp.Or(cmd.Dir, "."), b.rules.Home, b.rules.Workspace))
	if !paths.IsDir(b.rules.OnHost(cmd.Dir)) || !b.rules.At(cmd.Dir).ShowsHost() {
		return cordon.GateArguments.Refuse("start in the workspace", "%s is not a folder that the command can see", cmd.Dir)
	}
	return nil
}

// openDirs does nothing the second time.
func (b *Boundary) openDirs(workspace string) (err error) {
	if b.dirs != nil {
		return nil
	}
	b.dirs, err = statedir.Open(b.spec.State, workspace)
	if err != nil {
		return fmt.Errorf("make the private temp folder: %w", err)
	}
	b.temp = b.dirs
	return nil
}

// carryOutPlan sends the plan and then the command to the init process, and waits until it is ready.
func (b *Boundary) carryOutPlan(streams []int) (initproc.Descriptors, error) {
	if err := b.mountCaches(); err != nil {
		return initproc.Descriptors{}, err
	}
	if err := b.sandbox.Build(b.plan); err != nil {
		return initproc.Descriptors{}, err
	}
	// The command is worked out while that process mounts.
	command := initproc.Command{
		Args:     b.spec.Command.Args,
		Dir:      b.spec.Command.Dir,
		Streams:  b.spec.Streams,
		Extra:    b.spec.Extra,
		Memory:   b.spec.Policy.Limits.Memory,
		MaxProcs: b.spec.Policy.Limits.MaxProcs,
		Lasting:  b.spec.Lasting != nil,
	}
	if host := b.spec.Policy.Host; host != nil {
		command.SetsUmask, command.Umask = true, int(host.Umask.Perm())
	}
	command.Env, command.CacheFallbacks = b.tier.environment()
	files := b.addCgroup(&command, streams)
	if err := b.sandbox.Load(command, files); err != nil {
		return initproc.Descriptors{}, err
	}
	if b.OnWait != nil {
		b.OnWait()
	}
	if err := b.offerCaches(); err != nil {
		return initproc.Descriptors{}, err
	}
	return b.sandbox.Ready()
}

// Start lets the command run. ask may be nil.
func (b *Boundary) Start(ask Asker) error {
	b.dirs.Mounted()
	if err := b.Observe(ask); err != nil {
		return err
	}
	b.Launch()
	return nil
}

// Observe is the first half of Start. It starts the broker, for which the command's syscalls will wait.
func (b *Boundary) Observe(ask Asker) error {
	quiet := b.spec.Policy.Observe == cordon.ObserveOff
	b.recorder = observer.NewRecorder(!quiet)
	b.feed = activity.NewFeed(b.spec.Command.Activity)
	b.recorder.Feed, b.gateway.Feed = b.feed, b.feed
	b.saver = b.newSaver()
	config := broker.Config{
		Rules:         b.rules,
		Reporter:      b.recorder,
		Saver:         b.saver,
		Unsaved:       b.spec.Agent.state(),
		Agent:         b.agentForBroker(),
		CloseWorktree: b.closeWorktree,
		Quiet:         quiet,
		Listener:      b.inside.Listener,
		Filter:        b.plan.Filter,
		Scope:         b.scope,
		Refusals:      b.refusals,
		Root:          b.inside.Root,
		Network:       sockdiag.Conn(b.inside.Network),
		Layers:        b.observedLayers(),
		State:         b.spec.State,
		ChangingCache: b.dirs.BeginCacheChanges,
		MovedCaches:   b.movedCaches,
		Gateway:       b.gateway,
		PushRule:      b.pushRule,
	}
	if b.asks() {
		config.Ask = ask
	}
	if lasting := b.spec.Lasting; lasting != nil {
		config.Published, config.Binding = lasting.Published, lasting.Binding
		b.recorder.Making = lasting.Making
	}
	b.tier.configureBroker(&config)
	// Nothing will tell of this run's first change to a cache.
	if b.scope < notify.Writes {
		if err := b.dirs.BeginCacheChanges(); err != nil {
			return err
		}
	}
	made, err := broker.New(config)
	if err != nil {
		return err
	}
	b.broker, b.guard = made, config.Guard
	b.surveyBefore()
	if b.inspector != nil {
		b.inspector.Judge, b.gateway.Inspector = b.broker, b.inspector
		b.inspector.Feed = b.feed
	}
	go b.broker.Serve()
	return nil
}

// Launch is the second half of Start. It has the init process execute the command.
func (b *Boundary) Launch() { b.sandbox.Start() }

// Signal sends a signal to the command's process group, or to all its processes.
func (b *Boundary) Signal(signal unix.Signal, all bool) { b.sandbox.Signal(signal, all) }

// Events say when the command is suspended, and when all its processes are gone.
func (b *Boundary) Events() (stopped, ended <-chan struct{}) {
	return b.sandbox.Stopped, b.sandbox.Done
}

// Report is for once they are gone. What they sent to the network goes out until flushing ends.
func (b *Boundary) Report(flushing context.Context) (*cordon.Result, initproc.Exit, error) {
	b.stopNetwork()
	exit, err := b.sandbox.Exit()
	if err != nil {
		b.tier.supervisorLost()
	}
	b.broker.Finish(b.surveyAfter)
	if exit.Status == 0 && b.broker.DeniedLate() {
		exit.Status = 1 << 8 // the wait status of exit(1)
	}
	if exit.Status != 0 {
		b.recorder.Failed()
	}
	// First, as a request that the command sent last may yet be denied.
	b.gateway.Finish(flushing, b.spec.Policy.Limits.Grace)
	result := b.snapshot(false, true)
	b.feed.Close()
	return result, exit, err
}

// FlushActivity returns once the command's listener has had all that was seen so far.
func (b *Boundary) FlushActivity() { b.feed.Flush() }

// Snapshot returns what has been seen so far. With reset, the next one starts from nothing.
func (b *Boundary) Snapshot(reset bool) *cordon.Result { return b.snapshot(reset, false) }

func (b *Boundary) snapshot(reset, ended bool) *cordon.Result {
	result := &cordon.Result{}
	b.broker.Inspect(func(rules *access.Rules) {
		if reset || ended { // only the command's result has it
			result.Undo = b.saved(rules, ended)
		}
		b.recorder.Report(result, rules, reset)
		result.Hints = append(stagedCopyHints(rules), b.lateFileHints(rules, result)...)
	})
	b.gateway.List(result)
	result.Hints = append(result.Hints, b.unsent.hints(result.Connections)...)
	if b.inspector != nil {
		b.inspector.List(result)
	}
	result.Enforcement = cordon.Enforcement{Backend: "local", Tier: b.tier.name(), Missing: b.missing}
	return result
}

// Close ends the init process and releases all that the boundary holds.
func (b *Boundary) Close() error {
	defer b.ssh.proxy.Close()
	if b.inspector != nil {
		b.inspector.Close()
	}
	if b.broker != nil {
		b.broker.Close()
	}
	if b.saver != nil {
		b.saver.Close()
	}
	// Before the init process exits, or this one would be left to free its mounts.
	if b.inside != nil {
		ipc.Close([]int{b.inside.Root, b.inside.Network, int(b.inside.Listener), b.inside.Tripwires}) // or -1
		ipc.Close(b.inside.Layers)
	}
	b.stopNetwork()
	b.cgroup.Close()
	err := b.closeSandboxAndCaches()
	err = errors.Join(err, b.tier.close())
	if b.dirs != nil {
		err = errors.Join(err, b.dirs.Close())
	}
	return err
}

func (b *Boundary) stopNetwork() {
	if b.gateway != nil {
		b.gateway.Stop()
		b.tier.closeNetwork()
	}
}
