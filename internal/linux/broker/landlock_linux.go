package broker

import (
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/cachemirror"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// Landlock describes a sandbox without namespaces. Where Landlock has no rule, the
// broker makes the call itself, on its own copy of the arguments, or fails it.
type Landlock struct {
	// Read and Write are what Landlock opens.
	Read, Write []string
	// StandIns has the file to open in place of each of the host's.
	StandIns map[string]string
	// Supervisor is the process that all of the command's descend from.
	Supervisor int
	// OwnProcesses says that Landlock closes /proc, where the broker opens what is not about another's process.
	OwnProcesses bool
	// Terminal is the path of the command's private terminal, if it has one.
	Terminal string
	// Mirrors stand in for the host's caches.
	Mirrors *cachemirror.Mirrors
	// Memory is the run's limit, in bytes.
	Memory int64
	// Peers is set for a run in a lasting sandbox.
	Peers *Peers
}

// LandlockFilter returns the rules that send the further calls of a sandbox without namespaces.
// signals is for a kernel whose Landlock cannot keep those inside.
func LandlockFilter(signals bool) []seccomp.Rule {
	rules := []seccomp.Rule{
		notify.Rule(unix.SYS_SOCKET, seccomp.Is(0, unix.AF_NETLINK).Not()),
		notify.Rule(unix.SYS_LISTEN),
		notify.Rule(unix.SYS_EXECVEAT),
		notify.Rule(unix.SYS_IOCTL, seccomp.Is(1, unix.TIOCSPTLCK)),
		notify.Rule(unix.SYS_IOCTL, seccomp.Is(1, unix.TIOCGPTPEER)),
		notify.Rule(unix.SYS_MQ_OPEN),
		notify.Rule(unix.SYS_MQ_UNLINK),
	}
	rules = slices.Concat(rules, sysvRules(), datagramRules())
	for call, at := range adjusters {
		rules = append(rules, notify.Rule(call, seccomp.Is(at, 0).Not()))
	}
	if !signals {
		return rules
	}
	for _, call := range signallers {
		rules = append(rules, notify.Rule(call))
	}
	return append(rules, notify.Rule(unix.SYS_FCNTL, seccomp.Is(1, unix.F_SETOWN)))
}

// A landlockTier has a part for each thing that a namespace would otherwise keep apart.
type landlockTier struct {
	*landlockFiles
	*landlockNetwork
	processes processes
	sysv      *sysv
	queues    queues
	// mirrors is nil if there are none.
	mirrors *mirrors
}

func (l *Landlock) start(s *sandbox, d *denier, c *connector) tier {
	own := processes{supervisor: l.Supervisor, peers: l.Peers}
	l.Peers.join(l.Supervisor)
	files := &landlockFiles{
		sandbox:   s,
		config:    l,
		denier:    d,
		processes: own,
		read:      tie(l.Read),
		write:     tie(l.Write),
		terminals: newTerminals(l.Terminal),
	}
	network := &landlockNetwork{connector: c, files: files, sockets: newSockets(l.Supervisor, l.Peers)}
	return &landlockTier{
		landlockFiles:   files,
		landlockNetwork: network,
		processes:       own,
		sysv:            newSysv(l.Memory),
		queues:          queues{},
		mirrors:         newMirrors(s, d, l.Mirrors),
	}
}

func (t *landlockTier) intercept(r *request) (answer, bool) {
	at, adjusts := adjusters[r.Number]
	ioctl := uint32(r.Args[1])
	if r.Number == unix.SYS_KILL || r.Number == unix.SYS_PIDFD_SEND_SIGNAL {
		if outcome, handled := t.processes.signalPeer(r); handled {
			return outcome, true
		}
	}
	switch {
	case r.Number == unix.SYS_PIDFD_SEND_SIGNAL:
		return proceed, true // the filter sends it only where Landlock keeps it inside
	case r.Number == unix.SYS_SOCKET:
		return t.sockets.create(r), true
	case r.Number == unix.SYS_WRITE, r.Number == unix.SYS_WRITEV:
		return t.finishSend(r), true
	case r.Number == unix.SYS_LISTEN:
		return t.sockets.listen(r), true
	case r.Number == unix.SYS_IOCTL && (ioctl == unix.TIOCSPTLCK || ioctl == unix.TIOCGPTPEER):
		return t.terminals.notePeer(r), true
	case r.Number == unix.SYS_MQ_OPEN:
		return t.queues.open(r), true
	case r.Number == unix.SYS_MQ_UNLINK:
		return t.queues.unlink(r), true
	case adjusts:
		return t.processes.reach(int32(r.Args[at])), true
	case r.Number == unix.SYS_FCNTL:
		return t.processes.signal(r, int32(r.Args[2])), true
	case slices.Contains(signallers, r.Number):
		return t.processes.signal(r, int32(r.Args[0])), true
	case r.Action == notify.Bind:
		t.sockets.dropClosed() // one of them may have the port
	case t.mirrors != nil && r.Action != 0:
		return t.mirrors.intercept(r)
	}
	return t.sysv.intercept(r)
}

// Landlock has no rule for a file's attributes, or for where a socket connects.
func (*landlockTier) kernelJudges(r *request) bool {
	return !r.ChangesFile() && r.Action != notify.Connect
}

// The broker acts on what it finds, so it always looks afresh.
func (*landlockTier) mayCache() bool { return false }

func (*landlockTier) mayBeAbandoned() bool { return true }

func (t *landlockTier) close() {
	t.sockets.close()
	t.processes.peers.leave(t.processes.supervisor)
	t.terminals.close()
	t.sysv.close()
	t.queues.close()
}
