package notify

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

// A Scope is the set of syscalls that the filter sends to the listener.
type Scope uint8

// Each scope holds the ones before it.
const (
	Nothing  Scope = iota
	Connects       // connect alone
	Writes         // changes and all use of addresses
	Reads
	Walks // every open
)

// WriteFlags are the flags with which an open can change something.
const WriteFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

const ioctlSetXattrFlags = 0x401c5820 // FS_IOC_FSSETXATTR

// Filter returns the rules that send a scope's syscalls to the listener.
//
// Short of [Walks], a read relative to a directory descriptor is left out unless it opens a
// directory: that is how tools walk a tree, and they have to open a hidden directory first.
func Filter(scope Scope) []seccomp.Rule { return filter(scope, NoTripwires) }

// A Share is the part of the reads that a filter leaves to tripwires.
type Share uint8

// Each share holds the ones before it.
const (
	NoTripwires Share = iota
	// Lookups are the calls that only examine a file or list a directory by name.
	Lookups
	// Copies are opens with O_NOFOLLOW, as cp -r and git make for each file of a tree that they walk by name.
	Copies
)

// FilterBesideTripwires is Filter less their share.
// Other opens of files stay, as the broker has to open a file that has come too late for a Landlock rule.
func FilterBesideTripwires(scope Scope, share Share) []seccomp.Rule {
	// No tripwire can read such a process's syscalls.
	undumpable := Rule(unix.SYS_PRCTL, seccomp.Is(0, unix.PR_SET_DUMPABLE), seccomp.Is(1, 0))
	return append(filter(scope, share), undumpable)
}

func filter(scope Scope, share Share) []seccomp.Rule {
	if scope == Nothing {
		return setIDRules()
	}
	rules := signalRules()
	if scope >= Writes {
		// With no attributes the call only asks for Landlock's version.
		rules = append(rules, Rule(unix.SYS_LANDLOCK_CREATE_RULESET, seccomp.Is(1, 0).Not()))
	}
	for _, call := range slices.Sorted(maps.Keys(shapes)) {
		rules = appendRules(rules, scope, call, share)
	}
	return append(rules, setIDRules()...)
}

// IsRead reports whether a syscall can read or examine a file by name, unseen by [FilterBesideTripwires].
func IsRead(call uint32) bool {
	s := shapes[call]
	if s.path == 0 {
		return false
	}
	return s.action == Probe || s.action == Access || s.action == Open
}

// ReadCalls lists those syscalls.
func ReadCalls() (calls []uint32) {
	for call := range shapes {
		if IsRead(call) {
			calls = append(calls, call)
		}
	}
	return calls
}

// Rule sends a syscall to the listener if all tests hold.
func Rule(call uint32, when ...seccomp.Test) seccomp.Rule {
	return seccomp.Rule{Call: call, When: when, Then: seccomp.Notify}
}

func appendRules(rules []seccomp.Rule, scope Scope, call uint32, share Share) []seccomp.Rule {
	s, tripwires := shapes[call], share != NoTripwires
	from := func(least Scope, when ...seccomp.Test) {
		if scope >= least {
			rules = append(rules, Rule(call, when...))
		}
	}
	var byName []seccomp.Test
	if s.dir != 0 {
		byName = []seccomp.Test{seccomp.Is(s.dir-1, unix.AT_FDCWD)}
	}
	switch {
	case tripwires && call == unix.SYS_STATX:
		// These would not ask the server about a decoy.
		from(Reads, seccomp.HasAny(s.flags-1, unix.AT_STATX_DONT_SYNC))
		from(Reads, seccomp.HasAny(s.flags, unix.STATX_BASIC_STATS).Not())
	case tripwires && s.action == Probe && s.isStat():
	case s.action == Probe:
		from(Reads, byName...)
	case tripwires && s.action == Access:
		// The init process looks for the command with X_OK, and its own calls are no trips.
		from(Reads, seccomp.HasAny(s.value-1, unix.W_OK|unix.X_OK))
	case s.action == Access:
		from(Writes, seccomp.HasAny(s.value-1, unix.W_OK))
		from(Reads, byName...)
	case tripwires && s.action == Open:
		isDir := seccomp.HasAny(s.flags-1, unix.O_DIRECTORY)
		from(Reads, seccomp.HasAny(s.flags-1, WriteFlags|unix.O_PATH)) // O_PATH would open a decoy
		from(Walks, isDir.Not())
		from(Reads, append(byName, seccomp.HasAny(s.flags-1, share.openFlags()).Not())...)
		// From a descriptor it may be behind a gate already. But fts, the walker in grep, find
		// and rm, which sets O_NOCTTY, opens only directories that it has listed.
		byWalker := seccomp.HasAny(s.flags-1, unix.O_NOCTTY)
		for _, fromName := range byName {
			from(Reads, fromName.Not(), isDir, byWalker.Not())
		}
	case s.action == Open:
		from(Writes, seccomp.HasAny(s.flags-1, WriteFlags))
		from(Walks)
		from(Reads, seccomp.HasAny(s.flags-1, unix.O_DIRECTORY))
		from(Reads, byName...)
	case call == unix.SYS_IOCTL:
		from(Writes, seccomp.Is(1, unix.FS_IOC_SETFLAGS))
		from(Writes, seccomp.Is(1, ioctlSetXattrFlags))
	case s.action == SendTo:
		for _, half := range seccomp.Null(s.value - 1) {
			from(Writes, half.Not())
		}
	case s.action == Connect:
		from(Connects)
	case s.action == OpenHow && os.Geteuid() == 0: // see setIDRules
	default:
		from(Writes)
	}
	return rules
}

// openFlags returns those with which an open by name is in the share.
func (share Share) openFlags() uint32 {
	if share == Copies {
		return unix.O_DIRECTORY | unix.O_NOFOLLOW
	}
	return unix.O_DIRECTORY
}

// signalRules send the syscalls that show when to attach the tracer, and when to detach it.
func signalRules() []seccomp.Rule {
	if seccomp.RestartsWaitingCalls() {
		return nil
	}
	// A fault never comes in the middle of a syscall.
	faults := []unix.Signal{unix.SIGSEGV, unix.SIGBUS, unix.SIGILL, unix.SIGFPE, unix.SIGTRAP, unix.SIGSYS}
	var rules []seccomp.Rule
	for _, half := range seccomp.Null(1) {
		setsAction := []seccomp.Test{half.Not()}
		for _, fault := range faults {
			setsAction = append(setsAction, seccomp.Is(0, int32(fault)).Not())
		}
		rules = append(rules, Rule(unix.SYS_RT_SIGACTION, setsAction...))
	}
	for _, request := range []int32{unix.PTRACE_TRACEME, unix.PTRACE_ATTACH, unix.PTRACE_SEIZE} {
		rules = append(rules, Rule(unix.SYS_PTRACE, seccomp.Is(0, request)))
	}
	return rules
}
