package notify

import (
	"maps"

	"golang.org/x/sys/unix"
)

// An Action is what a syscall does, whichever variant of it is used. It is zero for a syscall with no shape.
type Action uint8

// The actions. Those from Mkdir to Rename must stay together, for [Request.ChangesName],
// and those from Truncate to SetFlags, for [Request.ChangesFile].
const (
	Probe Action = iota + 1 // needs the file to be there: stat, chdir, execve
	Access
	Open
	OpenHow // openat2, whose flags are in memory
	Creat
	Mkdir
	Mknod
	Symlink
	Link
	Unlink
	Rmdir
	Rename
	Truncate
	Chmod
	Chown
	Times
	SetXattr
	RemoveXattr
	SetFlags
	Chroot
	Bind
	Connect
	SendTo
	SendMsg
)

// A shape says where a syscall has its arguments, counted from 1. Zero means that
// it has no such argument. A call with a dir and no path acts on that descriptor.
type shape struct {
	action       Action
	dir, path    int
	toDir, to    int
	flags, value int
	noFollow     bool
	inSeconds    bool
}

var shapes = func() map[uint32]shape {
	all := map[uint32]shape{
		unix.SYS_NEWFSTATAT: {action: Probe, dir: 1, path: 2, value: 3, flags: 4},
		unix.SYS_STATX:      {action: Probe, dir: 1, path: 2, flags: 3, value: 5},
		unix.SYS_CHDIR:      {action: Probe, path: 1},
		unix.SYS_FCHDIR:     {action: Probe},
		unix.SYS_EXECVE:     {action: Probe, path: 1},
		unix.SYS_EXECVEAT:   {action: Probe, dir: 1, path: 2, flags: 5},
		unix.SYS_FACCESSAT:  {action: Access, dir: 1, path: 2, value: 3},
		unix.SYS_FACCESSAT2: {action: Access, dir: 1, path: 2, value: 3, flags: 4},
		unix.SYS_OPENAT:     {action: Open, dir: 1, path: 2, flags: 3, value: 4},
		unix.SYS_OPENAT2:    {action: OpenHow, dir: 1, path: 2, value: 3},

		unix.SYS_MKDIRAT:   {action: Mkdir, dir: 1, path: 2, value: 3, noFollow: true},
		unix.SYS_MKNODAT:   {action: Mknod, dir: 1, path: 2, value: 3, noFollow: true},
		unix.SYS_SYMLINKAT: {action: Symlink, dir: 2, path: 3, noFollow: true},
		unix.SYS_UNLINKAT:  {action: Unlink, dir: 1, path: 2, flags: 3, noFollow: true},
		unix.SYS_LINKAT:    {action: Link, dir: 1, path: 2, toDir: 3, to: 4, flags: 5, noFollow: true},
		unix.SYS_RENAMEAT:  {action: Rename, dir: 1, path: 2, toDir: 3, to: 4, noFollow: true},
		unix.SYS_RENAMEAT2: {action: Rename, dir: 1, path: 2, toDir: 3, to: 4, flags: 5, noFollow: true},

		unix.SYS_TRUNCATE:      {action: Truncate, path: 1},
		unix.SYS_FCHMOD:        {action: Chmod, dir: 1, value: 2},
		unix.SYS_FCHMODAT:      {action: Chmod, dir: 1, path: 2, value: 3},
		unix.SYS_FCHMODAT2:     {action: Chmod, dir: 1, path: 2, value: 3, flags: 4},
		unix.SYS_FCHOWN:        {action: Chown, dir: 1, value: 2},
		unix.SYS_FCHOWNAT:      {action: Chown, dir: 1, path: 2, value: 3, flags: 5},
		unix.SYS_UTIMENSAT:     {action: Times, dir: 1, path: 2, value: 3, flags: 4},
		unix.SYS_SETXATTR:      {action: SetXattr, path: 1, value: 2},
		unix.SYS_LSETXATTR:     {action: SetXattr, path: 1, value: 2, noFollow: true},
		unix.SYS_FSETXATTR:     {action: SetXattr, dir: 1, value: 2},
		unix.SYS_SETXATTRAT:    {action: SetXattr, dir: 1, path: 2, flags: 3, value: 4},
		unix.SYS_REMOVEXATTR:   {action: RemoveXattr, path: 1, value: 2},
		unix.SYS_LREMOVEXATTR:  {action: RemoveXattr, path: 1, value: 2, noFollow: true},
		unix.SYS_FREMOVEXATTR:  {action: RemoveXattr, dir: 1, value: 2},
		unix.SYS_REMOVEXATTRAT: {action: RemoveXattr, dir: 1, path: 2, flags: 3, value: 4},
		unix.SYS_FILE_SETATTR:  {action: SetFlags, dir: 1, path: 2, flags: 5},
		unix.SYS_IOCTL:         {action: SetFlags, dir: 1},

		unix.SYS_CHROOT:   {action: Chroot},
		unix.SYS_BIND:     {action: Bind, value: 2},
		unix.SYS_CONNECT:  {action: Connect, value: 2},
		unix.SYS_SENDTO:   {action: SendTo, value: 5},
		unix.SYS_SENDMSG:  {action: SendMsg, value: 2},
		unix.SYS_SENDMMSG: {action: SendMsg, value: 2},
	}
	maps.Copy(all, olderShapes)
	return all
}()
