package observer

import "golang.org/x/sys/unix"

// olderShapes are the calls from before the *at family.
var olderShapes = map[uint32]shape{
	unix.SYS_STAT:      {action: actProbe, path: 1},
	unix.SYS_LSTAT:     {action: actProbe, path: 1, noFollow: true},
	unix.SYS_ACCESS:    {action: actAccess, path: 1, value: 2},
	unix.SYS_OPEN:      {action: actOpen, path: 1, flags: 2, value: 3},
	unix.SYS_CREAT:     {action: actCreat, path: 1, value: 2},
	unix.SYS_MKDIR:     {action: actMkdir, path: 1, value: 2, noFollow: true},
	unix.SYS_MKNOD:     {action: actMknod, path: 1, value: 2, noFollow: true},
	unix.SYS_SYMLINK:   {action: actSymlink, path: 2, noFollow: true},
	unix.SYS_UNLINK:    {action: actUnlink, path: 1, noFollow: true},
	unix.SYS_RMDIR:     {action: actRmdir, path: 1, noFollow: true},
	unix.SYS_LINK:      {action: actLink, path: 1, to: 2, noFollow: true},
	unix.SYS_RENAME:    {action: actRename, path: 1, to: 2, noFollow: true},
	unix.SYS_CHMOD:     {action: actChmod, path: 1, value: 2},
	unix.SYS_CHOWN:     {action: actChown, path: 1, value: 2},
	unix.SYS_LCHOWN:    {action: actChown, path: 1, value: 2, noFollow: true},
	unix.SYS_UTIME:     {action: actTimes, path: 1, value: 2, inSeconds: true},
	unix.SYS_UTIMES:    {action: actTimes, path: 1, value: 2},
	unix.SYS_FUTIMESAT: {action: actTimes, dir: 1, path: 2, value: 3},
}
