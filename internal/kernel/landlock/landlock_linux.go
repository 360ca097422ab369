// Package landlock confines the calling thread with the kernel's Landlock.
//
// Landlock has no rule for a file's mode, owner, times or attributes, and cannot
// deny inside a tree that it allows. Read-only mounts cover both. What Landlock
// adds is named pipes, devices, the host's unix sockets, signals and ptrace.
package landlock

import (
	"cmp"
	"errors"
	"fmt"
	"unsafe"

	"golang.org/x/sys/unix"
)

// The versions of Landlock that matter here.
const (
	// MinABI, in Linux 5.19, lets files be renamed and linked across directories.
	MinABI      = 2
	truncateABI = 3
	// ScopeABI, in Linux 6.12, keeps signals inside.
	ScopeABI = 6
	// SocketABI, in Linux 7.1, closes unix sockets by path.
	SocketABI = 9
)

const (
	readRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_READ_DIR
	fileRights = unix.LANDLOCK_ACCESS_FS_READ_FILE | unix.LANDLOCK_ACCESS_FS_WRITE_FILE |
		unix.LANDLOCK_ACCESS_FS_TRUNCATE | unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX

	writeRights = unix.LANDLOCK_ACCESS_FS_WRITE_FILE | unix.LANDLOCK_ACCESS_FS_TRUNCATE |
		unix.LANDLOCK_ACCESS_FS_REMOVE_DIR | unix.LANDLOCK_ACCESS_FS_REMOVE_FILE | unix.LANDLOCK_ACCESS_FS_REFER |
		unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_MAKE_REG | unix.LANDLOCK_ACCESS_FS_MAKE_SOCK |
		unix.LANDLOCK_ACCESS_FS_MAKE_FIFO | unix.LANDLOCK_ACCESS_FS_MAKE_SYM |
		unix.LANDLOCK_ACCESS_FS_MAKE_CHAR | unix.LANDLOCK_ACCESS_FS_MAKE_BLOCK
	plainRights = writeRights &^
		(unix.LANDLOCK_ACCESS_FS_MAKE_SYM | unix.LANDLOCK_ACCESS_FS_MAKE_DIR | unix.LANDLOCK_ACCESS_FS_REFER)
)

// ABI returns the kernel's version of Landlock, or 0 if it is absent or off.
func ABI() int {
	version, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, 0, 0, unix.LANDLOCK_CREATE_RULESET_VERSION)
	if errno != 0 {
		return 0
	}
	return int(version)
}

// Rules lists what stays open. A path that does not exist is skipped.
type Rules struct {
	ABI     int
	Write   []string
	Sockets []string
	// WritePlain is like Write, but no symlink or directory can get a name there, and nothing moves between directories.
	WritePlain []string
	// Read, if it is not empty, is all that can be read.
	Read []string
	// MountsStopTruncation leaves that to read-only mounts. Landlock would judge it at every open, even
	// one for reading, by walking up the path.
	MountsStopTruncation bool
	// Signals lets the thread signal all of its PID namespace.
	Signals bool
}

// Restrict enforces the rules on the calling thread and its future children.
func Restrict(rules Rules) error {
	ruleset, err := Compile(rules)
	if err != nil {
		return err
	}
	return ruleset.Enforce()
}

// A Ruleset is rules that are tied to their files.
type Ruleset uintptr

// Compile is the part of [Restrict] that opens files, which another thread can do.
func Compile(rules Rules) (Ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: writeRights}
	if rules.ABI < truncateABI || rules.MountsStopTruncation {
		attr.Handled_access_fs &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if rules.ABI >= ScopeABI && !rules.Signals {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	if rules.ABI >= SocketABI {
		attr.Handled_access_fs |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	if len(rules.Read) > 0 {
		attr.Handled_access_fs |= readRights
	}
	ruleset, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET,
		uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return 0, fmt.Errorf("create a Landlock ruleset: %w", errno)
	}
	for rights, list := range map[uint64][]string{
		readRights:                           rules.Read,
		writeRights:                          rules.Write,
		plainRights:                          rules.WritePlain,
		unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX: rules.Sockets,
	} {
		if err := allowAll(ruleset, list, rights&attr.Handled_access_fs); err != nil {
			_ = unix.Close(int(ruleset))
			return 0, err
		}
	}
	return Ruleset(ruleset), nil
}

// Enforce is the rest of [Restrict]. It uses up the ruleset.
func (r Ruleset) Enforce() error {
	defer unix.Close(int(r))
	if _, _, errno := unix.Syscall(unix.SYS_LANDLOCK_RESTRICT_SELF, uintptr(r), 0, 0); errno != 0 {
		return fmt.Errorf("enforce Landlock: %w", errno)
	}
	return nil
}

// allowAll splits a long list between two threads. Without mounts there are hundreds of paths.
func allowAll(ruleset uintptr, paths []string, rights uint64) error {
	const long = 64
	if len(paths) < long {
		return allowEach(ruleset, paths, rights)
	}
	half := len(paths) / 2
	other := make(chan error)
	go func() { other <- allowEach(ruleset, paths[half:], rights) }()
	err := allowEach(ruleset, paths[:half], rights)
	return cmp.Or(err, <-other)
}

func allowEach(ruleset uintptr, paths []string, rights uint64) error {
	for _, path := range paths {
		if err := allow(ruleset, path, rights); err != nil {
			return fmt.Errorf("add a Landlock rule for %s: %w", path, err)
		}
	}
	return nil
}

func allow(ruleset uintptr, path string, rights uint64) error {
	fd, err := unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	// What is listed for reading may be out of reach, or may just have become a symlink.
	if err != nil && rights == readRights {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	var stat unix.Stat_t
	if err := unix.Fstat(fd, &stat); err != nil {
		return err
	}
	if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
		rights &= fileRights
	}
	if rights == 0 {
		return nil
	}
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		ruleset, unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	if errno != 0 {
		return errno
	}
	return nil
}
