package observer

import (
	"maps"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
)

type action uint8

const (
	actProbe action = iota + 1 // needs the file to be there: stat, chdir, execve
	actAccess
	actOpen
	actOpenHow // openat2, whose flags are in memory
	actCreat
	actMkdir
	actMknod
	actSymlink
	actLink
	actUnlink
	actRmdir
	actRename
	actTruncate
	actChmod
	actChown
	actTimes
	actSetXattr
	actRemoveXattr
	actSetFlags
	actChroot
	actBind
	actConnect
	actSendTo
	actSendMsg
)

// A shape says where a call has its arguments, counted from 1. Zero means that
// it has no such argument. A call with a dir and no path acts on that descriptor.
type shape struct {
	action       action
	dir, path    int
	toDir, to    int
	flags, value int
	noFollow     bool
	inSeconds    bool
}

var shapes = func() map[uint32]shape {
	all := map[uint32]shape{
		unix.SYS_NEWFSTATAT: {action: actProbe, dir: 1, path: 2, flags: 4},
		unix.SYS_STATX:      {action: actProbe, dir: 1, path: 2, flags: 3},
		unix.SYS_CHDIR:      {action: actProbe, path: 1},
		unix.SYS_FCHDIR:     {action: actProbe},
		unix.SYS_EXECVE:     {action: actProbe, path: 1},
		unix.SYS_EXECVEAT:   {action: actProbe, dir: 1, path: 2, flags: 5},
		unix.SYS_FACCESSAT:  {action: actAccess, dir: 1, path: 2, value: 3},
		unix.SYS_FACCESSAT2: {action: actAccess, dir: 1, path: 2, value: 3, flags: 4},
		unix.SYS_OPENAT:     {action: actOpen, dir: 1, path: 2, flags: 3, value: 4},
		unix.SYS_OPENAT2:    {action: actOpenHow, dir: 1, path: 2, value: 3},

		unix.SYS_MKDIRAT:   {action: actMkdir, dir: 1, path: 2, value: 3, noFollow: true},
		unix.SYS_MKNODAT:   {action: actMknod, dir: 1, path: 2, value: 3, noFollow: true},
		unix.SYS_SYMLINKAT: {action: actSymlink, dir: 2, path: 3, noFollow: true},
		unix.SYS_UNLINKAT:  {action: actUnlink, dir: 1, path: 2, flags: 3, noFollow: true},
		unix.SYS_LINKAT:    {action: actLink, dir: 1, path: 2, toDir: 3, to: 4, flags: 5, noFollow: true},
		unix.SYS_RENAMEAT:  {action: actRename, dir: 1, path: 2, toDir: 3, to: 4, noFollow: true},
		unix.SYS_RENAMEAT2: {action: actRename, dir: 1, path: 2, toDir: 3, to: 4, flags: 5, noFollow: true},

		unix.SYS_TRUNCATE:      {action: actTruncate, path: 1},
		unix.SYS_FCHMOD:        {action: actChmod, dir: 1, value: 2},
		unix.SYS_FCHMODAT:      {action: actChmod, dir: 1, path: 2, value: 3},
		unix.SYS_FCHMODAT2:     {action: actChmod, dir: 1, path: 2, value: 3, flags: 4},
		unix.SYS_FCHOWN:        {action: actChown, dir: 1, value: 2},
		unix.SYS_FCHOWNAT:      {action: actChown, dir: 1, path: 2, value: 3, flags: 5},
		unix.SYS_UTIMENSAT:     {action: actTimes, dir: 1, path: 2, value: 3, flags: 4},
		unix.SYS_SETXATTR:      {action: actSetXattr, path: 1, value: 2},
		unix.SYS_LSETXATTR:     {action: actSetXattr, path: 1, value: 2, noFollow: true},
		unix.SYS_FSETXATTR:     {action: actSetXattr, dir: 1, value: 2},
		unix.SYS_SETXATTRAT:    {action: actSetXattr, dir: 1, path: 2, flags: 3, value: 4},
		unix.SYS_REMOVEXATTR:   {action: actRemoveXattr, path: 1, value: 2},
		unix.SYS_LREMOVEXATTR:  {action: actRemoveXattr, path: 1, value: 2, noFollow: true},
		unix.SYS_FREMOVEXATTR:  {action: actRemoveXattr, dir: 1, value: 2},
		unix.SYS_REMOVEXATTRAT: {action: actRemoveXattr, dir: 1, path: 2, flags: 3, value: 4},
		unix.SYS_FILE_SETATTR:  {action: actSetFlags, dir: 1, path: 2, flags: 5},
		unix.SYS_IOCTL:         {action: actSetFlags, dir: 1},

		unix.SYS_CHROOT:   {action: actChroot},
		unix.SYS_BIND:     {action: actBind, value: 2},
		unix.SYS_CONNECT:  {action: actConnect, value: 2},
		unix.SYS_SENDTO:   {action: actSendTo, value: 5},
		unix.SYS_SENDMSG:  {action: actSendMsg, value: 2},
		unix.SYS_SENDMMSG: {action: actSendMsg, value: 2},
	}
	maps.Copy(all, olderShapes)
	return all
}()

// A Scope is the set of calls that the filter sends to the observer.
type Scope uint8

// Each scope holds the ones before it.
const (
	Nothing  Scope = iota
	Connects       // connect alone
	Writes         // changes and all use of addresses
	Reads
	Walks // every open
)

const (
	writeFlags = unix.O_WRONLY | unix.O_RDWR | unix.O_CREAT | unix.O_TRUNC

	ioctlSetXattrFlags = 0x401c5820 // FS_IOC_FSSETXATTR
)

// Filter returns the rules that send a scope's calls to the observer.
//
// Short of [Walks], a read relative to a folder descriptor is left out unless it
// opens a folder: that is how tools walk a tree, and they have to open a hidden folder first.
func Filter(scope Scope) []seccomp.Rule {
	if scope == Nothing {
		return setIDRules()
	}
	rules := signalRules()
	if scope >= Writes {
		// With no attributes the call only asks for Landlock's version.
		makesRuleset := []seccomp.Test{seccomp.Is(1, 0).Not()}
		rules = append(rules, seccomp.Rule{Call: unix.SYS_LANDLOCK_CREATE_RULESET, When: makesRuleset, Then: seccomp.Notify})
	}
	for _, call := range slices.Sorted(maps.Keys(shapes)) {
		s := shapes[call]
		from := func(least Scope, when ...seccomp.Test) {
			if scope >= least {
				rules = append(rules, seccomp.Rule{Call: call, When: when, Then: seccomp.Notify})
			}
		}
		var byName []seccomp.Test
		if s.dir != 0 {
			byName = []seccomp.Test{seccomp.Is(s.dir-1, unix.AT_FDCWD)}
		}
		switch {
		case s.action == actProbe:
			from(Reads, byName...)
		case s.action == actAccess:
			from(Writes, seccomp.HasAny(s.value-1, unix.W_OK))
			from(Reads, byName...)
		case s.action == actOpen:
			from(Writes, seccomp.HasAny(s.flags-1, writeFlags))
			from(Walks)
			from(Reads, seccomp.HasAny(s.flags-1, unix.O_DIRECTORY))
			from(Reads, byName...)
		case call == unix.SYS_IOCTL:
			from(Writes, seccomp.Is(1, unix.FS_IOC_SETFLAGS))
			from(Writes, seccomp.Is(1, ioctlSetXattrFlags))
		case s.action == actSendTo:
			for _, half := range seccomp.Null(s.value - 1) {
				from(Writes, half.Not())
			}
		case s.action == actConnect:
			from(Connects)
		case s.action == actOpenHow && os.Geteuid() == 0: // see setIDRules
		default:
			from(Writes)
		}
	}
	return append(rules, setIDRules()...)
}
