// Package landlock confines the calling thread with the kernel's Landlock.
//
// Landlock has no rule for a file's mode, owner, times or attributes, and cannot
// deny inside a tree that it allows. Read-only mounts cover both. What Landlock
// adds is named pipes, devices, the host's unix sockets, signals, ptrace, and a
// hidden file that has lost its mount.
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
	readFile   = unix.LANDLOCK_ACCESS_FS_READ_FILE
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
	// FileReads takes the place of Read where there are mounts.
	FileReads FileReads
	// MountsStopTruncation leaves that to read-only mounts. Landlock would judge it at every open, even
	// one for reading, by walking up the path.
	MountsStopTruncation bool
	// Signals lets the thread signal all of its PID namespace.
	Signals bool
}

// Restrict enforces the rules on the calling thread and its future children.
func Restrict(rules Rules) error {
	ruleset, err := Begin(rules)
	if err != nil {
		return err
	}
	if err := ruleset.Finish(rules); err != nil {
		_ = unix.Close(int(ruleset))
		return err
	}
	return ruleset.Enforce()
}

// A Ruleset is rules that are tied to their files.
type Ruleset uintptr

func (rules Rules) handled() uint64 {
	var rights uint64 = writeRights
	if rules.ABI < truncateABI || rules.MountsStopTruncation {
		rights &^= unix.LANDLOCK_ACCESS_FS_TRUNCATE
	}
	if rules.ABI >= SocketABI {
		rights |= unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX
	}
	if len(rules.Read) > 0 {
		rights |= readRights
	}
	if rules.FileReads.Limited() {
		rights |= readFile
	}
	return rights
}

// Begin is the part of [Restrict] that comes before a view is built. Like Finish, any thread can do it.
func Begin(rules Rules) (Ruleset, error) {
	attr := unix.LandlockRulesetAttr{Handled_access_fs: rules.handled()}
	if rules.ABI >= ScopeABI && !rules.Signals {
		attr.Scoped = unix.LANDLOCK_SCOPE_SIGNAL
	}
	fd, _, errno := unix.Syscall(unix.SYS_LANDLOCK_CREATE_RULESET, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr), 0)
	if errno != 0 {
		return 0, fmt.Errorf("create a Landlock ruleset: %w", errno)
	}
	r := Ruleset(fd)
	err := r.allowEach(rules.FileReads.OnHost, readFile)
	for _, entries := range rules.FileReads.Entries {
		err = cmp.Or(err, r.allowEntries(entries))
	}
	if err != nil {
		_ = unix.Close(int(r))
	}
	return r, err
}

// Finish adds the rules for the files of the view.
func (r Ruleset) Finish(rules Rules) error {
	for rights, list := range map[uint64][]string{
		readRights:                           rules.Read,
		readFile:                             rules.FileReads.InView,
		writeRights:                          rules.Write,
		plainRights:                          rules.WritePlain,
		unix.LANDLOCK_ACCESS_FS_RESOLVE_UNIX: rules.Sockets,
	} {
		if err := r.allowAll(list, rights&rules.handled()); err != nil {
			return err
		}
	}
	return nil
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
func (r Ruleset) allowAll(paths []string, rights uint64) error {
	const long = 64
	if len(paths) < long {
		return r.allowEach(paths, rights)
	}
	half := len(paths) / 2
	other := make(chan error)
	go func() { other <- r.allowEach(paths[half:], rights) }()
	err := r.allowEach(paths[:half], rights)
	return cmp.Or(err, <-other)
}

func (r Ruleset) allowEach(paths []string, rights uint64) error {
	for _, path := range paths {
		if err := r.allow(path, rights); err != nil {
			return fmt.Errorf("add a Landlock rule for %s: %w", path, err)
		}
	}
	return nil
}

func (r Ruleset) allow(path string, rights uint64) error {
	fd, err := openPath(path)
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) {
		return nil
	}
	// What is listed for reading may be out of reach, or may just have become a symlink.
	if err != nil && rights&readFile != 0 {
		return nil
	}
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	// The kernel refuses the rights of a directory for any other file.
	if rights&^fileRights != 0 {
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return err
		}
		if stat.Mode&unix.S_IFMT != unix.S_IFDIR {
			rights &= fileRights
		}
	}
	if rights == 0 {
		return nil
	}
	return r.add(fd, rights)
}

func openPath(path string) (int, error) {
	return unix.Openat2(unix.AT_FDCWD, path, &unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS,
	})
}

func (r Ruleset) add(fd int, rights uint64) error {
	rule := unix.LandlockPathBeneathAttr{Allowed_access: rights, Parent_fd: int32(fd)}
	_, _, errno := unix.Syscall6(unix.SYS_LANDLOCK_ADD_RULE,
		uintptr(r), unix.LANDLOCK_RULE_PATH_BENEATH, uintptr(unsafe.Pointer(&rule)), 0, 0, 0)
	// A file of the kernel's own, such as a namespace that is mounted somewhere, takes no rule and needs none.
	if errno == unix.EBADFD && rights == readFile {
		return nil
	}
	if errno != 0 {
		return errno
	}
	return nil
}
