package notify

import "golang.org/x/sys/unix"

// olderShapes are the calls from before the *at family.
var olderShapes = map[uint32]shape{
	unix.SYS_STAT:      {action: Probe, path: 1, value: 2},
	unix.SYS_LSTAT:     {action: Probe, path: 1, value: 2, noFollow: true},
	unix.SYS_ACCESS:    {action: Access, path: 1, value: 2},
	unix.SYS_OPEN:      {action: Open, path: 1, flags: 2, value: 3},
	unix.SYS_CREAT:     {action: Creat, path: 1, value: 2},
	unix.SYS_MKDIR:     {action: Mkdir, path: 1, value: 2, noFollow: true},
	unix.SYS_MKNOD:     {action: Mknod, path: 1, value: 2, noFollow: true},
	unix.SYS_SYMLINK:   {action: Symlink, path: 2, noFollow: true},
	unix.SYS_UNLINK:    {action: Unlink, path: 1, noFollow: true},
	unix.SYS_RMDIR:     {action: Rmdir, path: 1, noFollow: true},
	unix.SYS_LINK:      {action: Link, path: 1, to: 2, noFollow: true},
	unix.SYS_RENAME:    {action: Rename, path: 1, to: 2, noFollow: true},
	unix.SYS_CHMOD:     {action: Chmod, path: 1, value: 2},
	unix.SYS_CHOWN:     {action: Chown, path: 1, value: 2},
	unix.SYS_LCHOWN:    {action: Chown, path: 1, value: 2, noFollow: true},
	unix.SYS_UTIME:     {action: Times, path: 1, value: 2, inSeconds: true},
	unix.SYS_UTIMES:    {action: Times, path: 1, value: 2},
	unix.SYS_FUTIMESAT: {action: Times, dir: 1, path: 2, value: 3},
}
