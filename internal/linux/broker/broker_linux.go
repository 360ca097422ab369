package broker

import (
	"context"
	"os"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
	"github.com/cordon-run/cordon/internal/linux/spread"
	"github.com/cordon-run/cordon/internal/linux/tracer"
	"github.com/cordon-run/cordon/internal/linux/tripwire"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// Config is the sandbox that a broker serves.
type Config struct {
	Rules *access.Rules
	Guard *guard.Guard
	// Tier is a [*Namespaces] or a [*Landlock].
	Tier     Tier
	Reporter Reporter
	// Saver, if not nil, is told of each change too.
	Saver *undo.Saver
	// Unsaved lists the places that it is not told of.
	Unsaved []string
	// Agent is set for a whole agent.
	Agent *Agent
	// CloseWorktree takes an agent's worktree that is gone out of the sandbox, and returns the new rules.
	CloseWorktree func(top string) *access.Rules
	// Quiet says that denied calls are neither reported nor held.
	Quiet bool

	Listener seccomp.Listener
	// Filter is the listener's, and Scope is what it sends.
	Filter seccomp.Program
	Scope  notify.Scope
	// Refusals are the calls that it sends only to have them reported as they fail.
	Refusals notify.Refusals
	// Tripwires, if not nil, send the reads of that scope in the filter's place.
	Tripwires *Tripwires
	// Spread, if not nil, says which files Landlock lets a sandbox with namespaces read.
	Spread *spread.Spread

	// Root is a descriptor for the sandbox's "/".
	Root int
	// Layers are those of a preview.
	Layers []fileview.Layer
	// State is Cordon's state directory.
	State string
	// ChangingCache is called before each change to a tool cache, which fails if it does.
	ChangingCache func() error
	MovedCaches   []MovedCache

	// Network looks into the sandbox's network namespace.
	Network sockdiag.Conn
	Gateway *egress.Gateway
	// Connects makes the broker connect sockets in the command's place, on a
	// kernel that cannot keep the command from the host's unix sockets.
	Connects bool
	// Published, if not nil, reports whether a port of the host's loopback leads into the sandbox.
	Published func(port uint16) bool
	// Binding, if not nil, is told before the command binds a socket, and must not wait.
	Binding func()
	// PushRule returns the request rule under which git would get a login to push to a URL at a host, or "".
	PushRule func(url string, to hosts.Target) string

	// Ask, if not nil, makes blocked calls wait for what it returns. Widen then
	// adds that to the sandbox, and returns the new rules.
	Ask   func(context.Context, cordon.Question) cordon.Grant
	Widen func(cordon.Grant) (*access.Rules, error)
}

// A Reporter is told what the broker has decided, and has no say in it.
type Reporter interface {
	// Denied is for a denied call, and the access that would have let it through.
	Denied(denial cordon.Denial, needs ...access.Need)
	// DeniedInPassing is Denied for a call that matters only if the command fails.
	DeniedInPassing(denial cordon.Denial, needs ...access.Need)
	// LinkDenied is Denied for a hard link, which the command may replace with a copy under newName.
	LinkDenied(denial cordon.Denial, newName string)
	// Changing comes before a file of the host may change.
	Changing(*fileview.Place)
	// Creating comes before an allowed call makes a name, on the host or not.
	Creating(*fileview.Place)
	// SetAside is for a protected file that the guard found changed. movedTo is "" if it could not be moved.
	SetAside(path, movedTo string)
}

// A Broker serves one run.
type Broker struct {
	*sandbox
	refusals notify.Refusals
	denier   *denier

	signals *signals
	reads   *reads
	writes  *writes
	network *network
	auditor *auditor
	// These have state that outlasts a call.
	holds     *holds
	masks     *masks
	owners    *owners
	activity  *activity
	receipts  *receipts
	commits   *commits
	checkouts *checkouts
	drafts    *drafts
	performer *performer
	suspects  *suspects
	answers   *sureAnswers

	// mu is described in the package's documentation.
	mu        sync.Mutex
	request   request
	abandoned bool
	// enteredGate is set once a process has had its working directory behind a gate.
	enteredGate bool
	// finished is set once nothing more may be reported.
	finished bool
	// served is closed when Serve returns.
	served chan struct{}
}

// New returns a broker for a sandbox whose command has not started. Close releases it.
func New(config Config) (*Broker, error) {
	commits, err := watchCommits(config)
	if err != nil {
		return nil, err
	}
	tasks, err := newTasks()
	if err != nil {
		return nil, err
	}
	s := &sandbox{
		listener:   config.Listener,
		scope:      config.Scope,
		spread:     config.Spread,
		guard:      config.Guard,
		reporter:   config.Reporter,
		tasks:      tasks,
		tripSocket: -1,
	}
	s.saving = &saving{sandbox: s, unsaved: config.Unsaved}
	s.saving.use(config.Saver)
	b := &Broker{sandbox: s, refusals: config.Refusals, commits: commits, served: make(chan struct{})}
	b.request.listener = config.Listener
	b.signals = &signals{tracer: tracer.New(config.Filter), tasks: tasks}
	b.holds = &holds{sandbox: s, tracer: b.signals.tracer, ask: config.Ask, widen: config.Widen}
	denier := &denier{sandbox: s, holds: b.holds, quiet: config.Quiet}
	b.denier = denier
	connector := &connector{sandbox: s, server: b, diag: config.Network, gateway: config.Gateway, always: config.Connects}

	s.tier = config.Tier.start(s, denier, connector)
	s.view = fileview.New(config.Root, config.Rules, config.Layers, s.tier)
	s.fastPath = fileview.NewFastPath(s.view, config.Spread)
	if t := config.Tripwires; t != nil {
		s.trips, s.tripSocket, s.gates, s.masked = tripwire.NewChannel(t.Socket), t.Socket, t.Gates, t.Masked
		s.view.BypassGates(t.Gates)
		b.signals.tracer.OnFailure(notify.IsRead, b.judgeFailed)
	}
	s.noteEntries()
	s.enableCaches()

	b.receipts = &receipts{view: s.view, guard: s.guard, commits: commits, open: map[int32]receipt{}}
	b.receipts.undelivered = s.saving.undelivered
	if s.scope >= notify.Writes {
		s.guard.Observed(b.receipts.openDoubts)
	}
	b.suspects = &suspects{sandbox: s, open: map[int32]*suspect{}}
	b.activity = &activity{receipts: b.receipts, suspects: b.suspects, guard: s.guard, changing: map[int32]uint32{}}
	b.activity.disposal = &disposal{sandbox: s, suited: map[uint64]bool{}}
	b.auditor = &auditor{sandbox: s, activity: b.activity, opener: opener{sandbox: s}}
	b.masks = &masks{sandbox: s, denier: denier, copies: map[string]maskedCopy{}}
	b.owners = &owners{sandbox: s, opener: &b.auditor.opener, checkers: map[int32]bool{}}
	b.reads = &reads{sandbox: s, denier: denier, masks: b.masks}
	b.reads.late = &lateFiles{sandbox: s, denier: denier, opener: &b.auditor.opener}
	b.network = &network{connector: connector, denier: denier, published: config.Published}
	b.network.pushRule, b.network.binding = config.PushRule, config.Binding
	b.checkouts = &checkouts{sandbox: s, denier: denier, activity: b.activity, commits: commits, state: config.State}
	b.reads.tracked = &hiddenTracked{sandbox: s, denier: denier, checkouts: b.checkouts, edited: map[string]bool{}}
	b.drafts = &drafts{sandbox: s, denier: denier, checkouts: b.checkouts, signals: b.signals, opener: &b.auditor.opener}
	b.drafts.failing = map[int]bool{}
	b.signals.tracer.OnWrite(b.awaitWriteVerdict, b.noteClosing)
	b.writes = &writes{
		sandbox:       s,
		denier:        denier,
		activity:      b.activity,
		commits:       commits,
		changingCache: config.ChangingCache,
		movedCaches:   config.MovedCaches,
		closeWorktree: config.CloseWorktree,
		checkouts:     b.checkouts,
		drafts:        b.drafts,
	}
	if config.Agent != nil {
		b.writes.agent = newAgentCalls(b.writes, *config.Agent)
	}
	b.performer = &performer{
		sandbox:  s,
		opener:   &b.auditor.opener,
		disposal: b.activity.disposal,
		receipts: b.receipts,
		agent:    b.writes.agent,
		isRoot:   os.Geteuid() == 0,
	}
	if seccomp.MayDropAnswers() {
		b.answers = &sureAnswers{offered: tasks.wake, atRisk: map[int32]bool{}}
	}
	return b, nil
}

// Finish waits for the last process to be gone, and has the guard sweep after prepare.
func (b *Broker) Finish(prepare func()) {
	<-b.served
	b.between(func() {
		b.finished = true
		b.view.NoteEnd()
		b.holds.reportBurst()
		b.saving.settleEnded()
		b.receipts.concludeAll()
		b.suspects.concludeAll()
		b.drafts.report(true)
		b.checkouts.drop()
		prepare()
		b.guard.Sweep()
		b.commits.end(b.activity.sawChange())
	})
}

// DeniedLate reports whether Finish has denied a change that the command took for done.
func (b *Broker) DeniedLate() bool { return b.drafts.deniedLate }

// Sweep has the guard sweep after prepare, while processes go on.
func (b *Broker) Sweep(prepare func()) {
	b.between(func() {
		prepare()
		b.guard.Sweep()
		b.reportSetAside()
	})
}

func (b *Broker) reportSetAside() {
	for _, moved := range b.guard.Moved() {
		b.saving.settle(0)
		b.reporter.SetAside(moved.Path, moved.MovedTo)
		b.saving.setAside(moved)
	}
}

// Inspect tells the Reporter what the guard has set aside, and then calls look
// with the rules in force. No call is served meanwhile.
func (b *Broker) Inspect(look func(*access.Rules)) {
	b.between(func() {
		b.saving.settle(0)
		b.drafts.report(false)
		b.reportSetAside()
		look(b.rules())
	})
}

// Abandon makes Serve return although processes may be left, which nothing would end.
func (b *Broker) Abandon() { b.tasks.post(func() { b.abandoned = true }) }

// Close is for after Serve has returned.
func (b *Broker) Close() {
	b.tasks.close()
	b.masks.close()
	if b.writes.agent != nil {
		b.writes.agent.close()
	}
	b.drafts.dropIf(func(*draft) bool { return true })
	b.view.Close()
	b.tier.close()
}
