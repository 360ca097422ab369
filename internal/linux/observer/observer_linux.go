package observer

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/git/provenance"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/tracer"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Config is the sandbox that an observer serves.
type Config struct {
	Rules    *access.Rules
	Guard    *guard.Guard
	Listener seccomp.Listener
	// Filter is the listener's, and Scope is what it sends.
	Filter seccomp.Program
	Scope  Scope
	// Quiet leaves denials and changes out of the report.
	Quiet bool
	// Root and Network look into the sandbox.
	Root    int
	Network DiagConn
	// Layers are those of a preview.
	Layers []Layer
	// State is Cordon's state directory.
	State string
	// Temp is the host's folder behind the private /tmp.
	Temp string
	// Rebind makes the sandbox show what the host now has at a granted path.
	Rebind func(path string) error
	// ChangingCache is called before each change to a tool cache, which fails if it does.
	ChangingCache func() error
	// Connects makes the observer connect sockets in the command's place, on a
	// kernel that cannot keep the command from the host's unix sockets.
	Connects bool
	// Shared says that other runs have sockets in this network. Published are the
	// ports of the host's loopback that lead into it.
	Shared    bool
	Published []uint16
	Gateway   *egress.Gateway
	// Bare is nil for a sandbox with namespaces.
	Bare *Bare
	// Ask, if not nil, makes blocked calls wait for what it returns. Widen then
	// adds that to the sandbox, and returns the new rules.
	Ask   func(context.Context, cordon.Question) cordon.Grant
	Widen func(cordon.Grant) (*access.Rules, error)
}

// An Observer serves one run.
type Observer struct {
	Config
	tracer  *tracer.Run
	denials denials
	changes changes
	// bound has the inode that the sandbox shows at each granted path.
	bound map[string]uint64
	// writing has the threads whose last change may still be under way.
	writing    map[int32]uint32
	lastChange time.Time
	// receipts has, by thread, the calls that have yet to show what they did.
	receipts       map[int32]receipt
	commits        *provenance.Run
	refsRemembered bool
	// checkout is nil unless the index is locked. restat is for [Observer.restatIndex].
	checkout *checkout
	// lastEditor is the last thread that was found to be `git apply`, or not to be.
	lastEditor int32
	restat     []gitrepo.Renewal
	// selfConfined is set once some process may be under Landlock rules that the observer is not.
	selfConfined bool
	// links has the source of each refused hard link, by its new name.
	links map[string]string
	// chrooted is set once "/" may mean something else to some process.
	chrooted  bool
	abandoned bool
	// first is the rules from before any grant in place.
	first    *access.Rules
	holding  holding
	inbox    inbox
	working  sync.WaitGroup
	request  request
	folders  folders
	sights   sights
	setAside []string
	// served is closed when Serve returns.
	served chan struct{}
	// turn is held for all work on the fields above.
	turn sync.Mutex
}

// New returns an observer for a sandbox whose command has not started. Close releases it.
func New(config Config) (o *Observer, err error) {
	o = &Observer{Config: config, first: config.Rules, writing: map[int32]uint32{}, links: map[string]string{}, served: make(chan struct{})}
	o.tracer = tracer.New(o.Filter)
	if err := o.watchCommits(); err != nil {
		return nil, err
	}
	o.receipts = map[int32]receipt{}
	if o.Scope >= Writes {
		o.Guard.Observed(o.openDoubts)
	}
	if o.Scope >= Reads && o.Bare == nil {
		o.request.callers.workingFolders = map[int32]string{}
	}
	if o.noteEntries(); o.Bare != nil {
		o.Bare.open()
	}
	o.inbox.bell, err = unix.Eventfd(0, unix.EFD_CLOEXEC|unix.EFD_NONBLOCK)
	return o, err
}

func (o *Observer) noteEntries() {
	before := o.bound
	o.bound = map[string]uint64{}
	for _, node := range o.Rules.Nodes {
		if inode, known := before[node.Path]; known && o.Rules.Entry(node.Path) {
			o.bound[node.Path] = inode
		} else if o.Rules.Entry(node.Path) {
			o.bound[node.Path] = paths.StampOf(o.named(node.Path)).Inode
		}
	}
}

// An answer is an error number for the call, or one of the constants.
type answer int

const (
	succeed  answer = 0  // without running the call
	proceed  answer = -1 // the kernel decides
	answered answer = -2
	// restart is the kernel's ERESTARTNOINTR. It is only for a caller with a signal or a stop pending.
	restart answer = 513
)

func answerFor(err error) answer {
	if err == nil {
		return succeed
	}
	errno := unix.EIO
	errors.As(err, &errno)
	return answer(errno)
}

func (o *Observer) reply(id uint64, a answer) {
	switch a {
	case answered:
	case proceed:
		o.Listener.Continue(id)
	default:
		o.Listener.Return(id, unix.Errno(a))
	}
}

func (o *Observer) judge(r *request) answer {
	switch {
	case r.Number == unix.SYS_RT_SIGACTION:
		return o.sigaction(r)
	case r.Number == unix.SYS_PTRACE:
		return o.ptrace(r)
	case r.Number == unix.SYS_LANDLOCK_CREATE_RULESET:
		o.selfConfined = true
		return proceed
	case r.setsID():
		return o.refuseSetID(r)
	case o.Bare != nil:
		return o.judgeBare(r)
	}
	return o.judgeCall(r)
}

func (o *Observer) judgeCall(r *request) answer {
	switch r.action {
	case actProbe, actAccess:
		return o.probe(r)
	case actOpen, actOpenHow, actCreat:
		return o.open(r)
	case actMkdir, actMknod, actSymlink, actUnlink, actRmdir:
		return o.changeName(r)
	case actRename:
		return o.rename(r)
	case actLink:
		return o.link(r)
	case actChroot:
		o.chrooted = true
		return proceed
	case actBind:
		return o.bind(r)
	case actConnect, actSendTo, actSendMsg:
		return o.reach(r)
	default:
		return o.changeFile(r)
	}
}

// underWay notes that the kernel is about to change a file for the caller.
func (o *Observer) underWay(r *request) {
	r.changing = true
	o.collect(r.now)
	o.Guard.Arm()
	o.writing[r.Thread], o.lastChange = r.Number, r.now
}

// settleIfQuiet has the guard sweep after a spell of changes, and not only when a long run ends.
func (o *Observer) settleIfQuiet() {
	if time.Since(o.lastChange) < quiet {
		return
	}
	o.collect(time.Now())
	for thread, call := range o.writing {
		if hasLeft(thread, call) {
			o.conclude(thread)
			delete(o.writing, thread)
		}
	}
	if o.lastChange = time.Now(); len(o.writing) == 0 {
		o.Guard.Settle()
	}
}

// deny records a denial or holds the call, and reports whether it did. Noise gets neither.
func (o *Observer) deny(r *request, op cordon.Op, target string, rule cordon.Rule, needs ...access.Need) bool {
	programs := r.programs()
	if o.Quiet || o.Rules.Ignored(op, target, programs...) {
		return false
	}
	if denial := (cordon.Denial{Op: op, Target: target, Rule: rule, Program: programs[0]}); !o.hold(r, denial, needs) {
		o.denials.add(denial, needs...)
	}
	return true
}
