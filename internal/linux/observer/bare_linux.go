package observer

import (
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// Bare describes a sandbox with no namespaces. Where Landlock has no rule, the
// observer makes the call itself, on its own copy of the arguments, or fails it.
type Bare struct {
	// Read and Write are what Landlock opens.
	Read, Write []string
	// StandIns has the file to open in place of each of the host's.
	StandIns map[string]string
	// Supervisor is the process that all of the command's descend from.
	Supervisor int
	// OwnProcesses says that Landlock closes /proc, where the observer opens what is not about another's process.
	OwnProcesses bool
	// Terminal is the path of the command's private terminal, if it has one.
	Terminal string

	// read and write have the inode that each of Landlock's rules is tied to.
	read, write map[string]uint64
	sockets     sockets
	// terminals has a descriptor for the far end of each pty that the command made.
	terminals map[string]int
}

func (b *Bare) open() {
	tie := func(list []string) map[string]uint64 {
		inodes := map[string]uint64{}
		for _, path := range list {
			inodes[path] = paths.StampOf(path).Inode
		}
		return inodes
	}
	b.read, b.write, b.terminals = tie(b.Read), tie(b.Write), map[string]int{}
	b.sockets = sockets{kept: map[uint64]*keptSocket{}, listening: map[uint32]bool{}}
	if fd, err := unix.Open(b.Terminal, unix.O_PATH|unix.O_CLOEXEC, 0); err == nil {
		b.terminals[b.Terminal] = fd
	}
}

func (b *Bare) close() {
	for inode := range b.sockets.kept {
		b.sockets.drop(inode)
	}
	for _, fd := range b.terminals {
		_ = unix.Close(fd)
	}
}

func reaches(rules map[string]uint64, path string) bool {
	for ; ; path = paths.Parent(path) {
		if inode := rules[path]; inode != 0 {
			return paths.StampOf(path).Inode == inode
		}
		if path == "/" {
			return false
		}
	}
}

// beyond reports whether the policy allows a change that Landlock would stop.
func (o *Observer) beyond(path string) bool {
	return o.Bare != nil && (!reaches(o.Bare.write, path) || !reaches(o.Bare.read, path))
}

// BareFilter returns the rules that send a bare sandbox's further calls to the
// observer. signals is for a kernel whose Landlock cannot keep those inside.
func BareFilter(signals bool) (rules []seccomp.Rule) {
	notify := func(call uint32, when ...seccomp.Test) {
		rules = append(rules, seccomp.Rule{Call: call, When: when, Then: seccomp.Notify})
	}
	notify(unix.SYS_SOCKET, seccomp.Is(0, unix.AF_NETLINK).Not())
	notify(unix.SYS_LISTEN)
	notify(unix.SYS_EXECVEAT)
	notify(unix.SYS_IOCTL, seccomp.Is(1, unix.TIOCSPTLCK))
	notify(unix.SYS_IOCTL, seccomp.Is(1, unix.TIOCGPTPEER))
	for call, at := range adjusters {
		notify(call, seccomp.Is(at, 0).Not())
	}
	if signals {
		for _, call := range signallers {
			notify(call)
		}
		notify(unix.SYS_FCNTL, seccomp.Is(1, unix.F_SETOWN))
	}
	return rules
}

// judgeBare never leaves to the kernel a call that Landlock would not judge.
func (o *Observer) judgeBare(r *request) answer {
	at, adjusts := adjusters[r.Number]
	switch request := uint32(r.Args[1]); {
	case r.Number == unix.SYS_SOCKET:
		return o.makeSocket(r)
	case r.Number == unix.SYS_LISTEN:
		return o.listen(r)
	case r.Number == unix.SYS_IOCTL && (request == unix.TIOCSPTLCK || request == unix.TIOCGPTPEER):
		return o.terminalOf(r)
	case adjusts:
		return o.adjust(int32(r.Args[at]))
	case r.Number == unix.SYS_FCNTL:
		return o.signal(r, int32(r.Args[2]))
	case slices.Contains(signallers, r.Number):
		return o.signal(r, int32(r.Args[0]))
	case r.action == actBind:
		o.Bare.dropClosed()
	}
	outcome := o.judgeCall(r)
	if outcome == proceed && (r.changesFile() || r.action == actConnect) {
		return answer(unix.EPERM)
	}
	return outcome
}

func (r *request) changesFile() bool { return r.action >= actTruncate && r.action <= actSetFlags }

// actFor does an edit that the policy allows and Landlock has no rule for.
func (o *Observer) actFor(r *request, e edit) answer {
	switch {
	case r.changesFile() && !e.Write:
		return answer(unix.EPERM) // the host's own device
	case r.changesFile():
		return o.onBehalf(r, func() answer {
			return onFile(unix.AT_FDCWD, e.path, r.changeAttributes)
		})
	case !e.Write:
		return o.openTerminal(r, e.place)
	case e.changesName() && o.beyond(paths.Parent(e.path)), !e.changesName() && o.beyond(e.path):
		return o.callAt(r, e.place)
	}
	return proceed
}

// callAt makes the call at the path that was judged, by no link.
func (o *Observer) callAt(r *request, p *place) answer {
	if o.Rules.SpellsHidden(p.path) {
		return answer(unix.EACCES)
	}
	return o.onBehalf(r, func() answer {
		dir, err := paths.OpenDir(paths.Parent(p.path))
		if err != nil {
			return answerFor(err)
		}
		defer unix.Close(dir)
		return o.repeatAt(r, p, dir, filepath.Base(p.path))
	})
}

// readFor opens what the command may read and Landlock has no rule for: a folder
// with a hidden place below it, or what has come into one since the start.
func (o *Observer) readFor(r *request, p *place) answer {
	switch {
	case !p.Read || !p.exists():
		return proceed
	case o.Bare.OwnProcesses && paths.Within(p.path, "/proc"):
		return o.readProc(r, p)
	case !p.ShowsHost() && p.is(unix.S_IFCHR):
		return o.openTerminal(r, p)
	case !p.ShowsHost() && p.path != "/dev" && p.path != "/dev/pts", reaches(o.Bare.read, p.path):
		return proceed
	}
	r.how.flags &^= unix.O_CREAT
	return o.callAt(r, p)
}

func (o *Observer) standIn(r *request, source string) answer {
	r.how.flags &= unix.O_CLOEXEC
	return o.openFor(r, unix.AT_FDCWD, source, false)
}
