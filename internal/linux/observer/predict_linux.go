package observer

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// The functions here say what a call would return with no sandbox. They only
// look at the host's files.

// errNoChange is the outcome of a call that would succeed and do nothing.
var errNoChange = errors.New("no change")

func permitted(path string, mode uint32) error {
	// Not unix.Faccessat, which answers EPERM with a guess from the file's mode.
	return unix.Faccessat2(unix.AT_FDCWD, path, mode, unix.AT_EACCESS)
}

func owned(stat *unix.Stat_t) bool { return os.Geteuid() == 0 || int(stat.Uid) == os.Geteuid() }

func folderWritable(p *place) error {
	if p.Write && p.Store != access.Host && !p.unseen && p.exists() {
		return nil
	}
	return permitted(p.folder+"/", unix.W_OK|unix.X_OK)
}

func predictCreate(p *place) error {
	if p.exists() {
		return unix.EEXIST
	}
	return folderWritable(p)
}

func predictOpen(p *place, how opening) error {
	switch {
	case !p.exists() && !how.has(unix.O_CREAT):
		return unix.ENOENT
	case !p.exists() || how.has(unix.O_CREAT|unix.O_EXCL):
		return predictCreate(p)
	case how.has(unix.O_DIRECTORY) && !p.is(unix.S_IFDIR):
		return unix.ENOTDIR
	case p.is(unix.S_IFDIR) && !how.has(unix.O_TMPFILE):
		return unix.EISDIR
	case p.is(unix.S_IFLNK):
		return unix.ELOOP
	case p.is(unix.S_IFSOCK):
		return unix.ENXIO
	case how.has(unix.O_RDWR):
		return permitted(p.file, unix.R_OK|unix.W_OK)
	}
	return permitted(p.file, unix.W_OK)
}

// predictUnname is for taking a name out of its folder.
func predictUnname(p *place) error {
	if !p.exists() {
		return unix.ENOENT
	}
	if err := folderWritable(p); err != nil {
		return err
	}
	var folder unix.Stat_t
	if unix.Stat(p.folder, &folder) == nil && folder.Mode&unix.S_ISVTX != 0 && !owned(&folder) && !owned(&p.stat) {
		return unix.EPERM
	}
	return nil
}

func predictRemove(p *place, folder bool) error {
	switch err := predictUnname(p); {
	case err != nil:
		return err
	case folder && !p.is(unix.S_IFDIR):
		return unix.ENOTDIR
	case !folder && p.is(unix.S_IFDIR):
		return unix.EISDIR
	case folder && filled(p.file):
		return unix.ENOTEMPTY
	}
	return nil
}

func filled(path string) bool {
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return false
	}
	defer dir.Close()
	_, err = dir.Readdirnames(1)
	return !errors.Is(err, io.EOF)
}

func sameDevice(from, to *place) bool {
	var folder unix.Stat_t
	layered := from.file != from.path || to.file != to.path // a layer has a device of its own
	return from.Store != access.Cache && (layered || unix.Stat(to.folder, &folder) != nil || folder.Dev == from.stat.Dev)
}

func predictRename(from, to *place, flags uint64) error {
	switch {
	case !from.exists() || flags&unix.RENAME_EXCHANGE != 0 && !to.exists():
		return unix.ENOENT
	case !sameDevice(from, to):
		return unix.EXDEV
	case flags&unix.RENAME_NOREPLACE != 0 && to.exists():
		return unix.EEXIST
	case to.exists() && from.stat.Ino == to.stat.Ino:
		return errNoChange
	case paths.Within(to.path, from.path):
		return unix.EINVAL
	}
	switch err := predictUnname(from); {
	case err != nil:
		return err
	case !to.exists():
		return folderWritable(to)
	case flags&unix.RENAME_EXCHANGE != 0:
		return predictUnname(to)
	}
	return predictRemove(to, from.is(unix.S_IFDIR))
}

func predictLink(from, to *place) error {
	switch {
	case from == nil: // an open file with no name
	case !from.exists():
		return unix.ENOENT
	case to.exists():
		return unix.EEXIST
	case !sameDevice(from, to):
		return unix.EXDEV
	case from.is(unix.S_IFDIR) || !owned(&from.stat) && permitted(from.file, unix.R_OK|unix.W_OK) != nil:
		return unix.EPERM // fs.protected_hardlinks, which distributions turn on
	}
	return predictCreate(to)
}

// predictFile is for a change to a file's size or attributes.
func predictFile(r *request, p *place) error {
	if !p.exists() {
		return unix.ENOENT
	}
	switch r.action {
	case actTruncate:
		return predictOpen(p, opening{flags: unix.O_WRONLY})
	case actChmod:
		if owned(&p.stat) && uint32(r.arg(r.value))&0o7777 == p.stat.Mode&0o7777 {
			return errNoChange
		}
	case actChown:
		return predictChown(p, uint32(r.arg(r.value)), uint32(r.arg(r.value+1)))
	case actTimes:
		if r.arg(r.value) == 0 && !owned(&p.stat) {
			return permitted(p.file, unix.W_OK)
		}
	case actSetXattr, actRemoveXattr:
		name, _ := r.text(r.arg(r.value))
		_, err := unix.Lgetxattr(p.file, name, nil)
		if err != nil && (r.action == actRemoveXattr || !errors.Is(err, unix.ENODATA)) {
			return err
		}
		if strings.HasPrefix(name, "user.") {
			return permitted(p.file, unix.W_OK)
		}
	default:
	}
	return predictOwn(p)
}

func predictChown(p *place, user, group uint32) error {
	const unchanged = ^uint32(0)
	sameUser, sameGroup := user == unchanged || user == p.stat.Uid, group == unchanged || group == p.stat.Gid
	groups, _ := os.Getgroups()
	member := int(group) == os.Getegid()
	for _, own := range groups {
		member = member || own == int(group)
	}
	switch {
	case user == unchanged && group == unchanged || sameUser && sameGroup && owned(&p.stat):
		return errNoChange
	case os.Geteuid() != 0 && (!sameUser || !member):
		return unix.EPERM
	}
	return predictOwn(p)
}

// predictOwn is for a change that only a file's owner may make.
func predictOwn(p *place) error {
	if !owned(&p.stat) {
		return unix.EPERM
	}
	var fs unix.Statfs_t
	if unix.Statfs(p.folder, &fs) == nil && fs.Flags&unix.ST_RDONLY != 0 {
		return unix.EROFS
	}
	return nil
}
