package broker

import (
	"errors"
	"io"
	"os"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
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

func dirWritable(p *place) error {
	ownFile := p.Write && p.Store != access.Host && !p.Unseen
	if ownFile && p.Exists() {
		return nil
	}
	return permitted(p.HostDir+"/", unix.W_OK|unix.X_OK)
}

func predictCreate(p *place) error {
	if p.Exists() {
		return unix.EEXIST
	}
	return dirWritable(p)
}

func predictOpen(p *place, how notify.Opening) error {
	switch {
	case !p.Exists() && !how.Has(unix.O_CREAT):
		return unix.ENOENT
	case !p.Exists() || how.Has(unix.O_CREAT|unix.O_EXCL):
		return predictCreate(p)
	case how.Has(unix.O_DIRECTORY) && !p.Is(unix.S_IFDIR):
		return unix.ENOTDIR
	case p.Is(unix.S_IFDIR) && !how.Has(unix.O_TMPFILE):
		return unix.EISDIR
	case p.Is(unix.S_IFLNK):
		return unix.ELOOP
	case p.Is(unix.S_IFSOCK):
		return unix.ENXIO
	case how.Has(unix.O_RDWR):
		return permitted(p.HostFile, unix.R_OK|unix.W_OK)
	}
	return permitted(p.HostFile, unix.W_OK)
}

// predictUnname is for taking a name out of its directory.
func predictUnname(p *place) error {
	if !p.Exists() {
		return unix.ENOENT
	}
	if err := dirWritable(p); err != nil {
		return err
	}
	var dir unix.Stat_t
	sticky := unix.Stat(p.HostDir, &dir) == nil && dir.Mode&unix.S_ISVTX != 0
	if sticky && !owned(&dir) && !owned(&p.Stat) {
		return unix.EPERM
	}
	return nil
}

func predictRemove(p *place, dir bool) error {
	err := predictUnname(p)
	switch {
	case err != nil:
		return err
	case dir && !p.Is(unix.S_IFDIR):
		return unix.ENOTDIR
	case !dir && p.Is(unix.S_IFDIR):
		return unix.EISDIR
	case dir && filled(p.HostFile):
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
	if from.Store == access.Cache {
		return false
	}
	if from.HostFile != from.Path || to.HostFile != to.Path {
		return true // a layer has a device of its own
	}
	var dir unix.Stat_t
	return unix.Stat(to.HostDir, &dir) != nil || dir.Dev == from.Stat.Dev
}

func predictRename(from, to *place, flags uint64) error {
	switch {
	case !from.Exists() || flags&unix.RENAME_EXCHANGE != 0 && !to.Exists():
		return unix.ENOENT
	case !sameDevice(from, to):
		return unix.EXDEV
	case flags&unix.RENAME_NOREPLACE != 0 && to.Exists():
		return unix.EEXIST
	case to.Exists() && from.Stat.Ino == to.Stat.Ino:
		return errNoChange
	case paths.Within(to.Path, from.Path):
		return unix.EINVAL
	}
	err := predictUnname(from)
	switch {
	case err != nil:
		return err
	case !to.Exists():
		return dirWritable(to)
	case flags&unix.RENAME_EXCHANGE != 0:
		return predictUnname(to)
	}
	return predictRemove(to, from.Is(unix.S_IFDIR))
}

func predictLink(from, to *place) error {
	switch {
	case from == nil: // an open file with no name
	case !from.Exists():
		return unix.ENOENT
	case to.Exists():
		return unix.EEXIST
	case !sameDevice(from, to):
		return unix.EXDEV
	case from.Is(unix.S_IFDIR) || !owned(&from.Stat) && permitted(from.HostFile, unix.R_OK|unix.W_OK) != nil:
		return unix.EPERM // fs.protected_hardlinks, which distributions turn on
	}
	return predictCreate(to)
}

// predictFile is for a change to a file's size or attributes.
func predictFile(r *request, p *place) error {
	if !p.Exists() {
		return unix.ENOENT
	}
	switch r.Action {
	case notify.Truncate:
		return predictOpen(p, notify.Opening{Flags: unix.O_WRONLY})
	case notify.Chmod:
		if owned(&p.Stat) && uint32(r.Value())&0o7777 == p.Stat.Mode&0o7777 {
			return errNoChange
		}
	case notify.Chown:
		return predictChown(p, uint32(r.Value()), uint32(r.AfterValue(1)))
	case notify.Times:
		if r.Value() == 0 && !owned(&p.Stat) {
			return permitted(p.HostFile, unix.W_OK)
		}
	case notify.SetXattr, notify.RemoveXattr:
		name, _ := r.Text(r.Value())
		_, err := unix.Lgetxattr(p.HostFile, name, nil)
		if err != nil && (r.Action == notify.RemoveXattr || !errors.Is(err, unix.ENODATA)) {
			return err
		}
		if strings.HasPrefix(name, "user.") {
			return permitted(p.HostFile, unix.W_OK)
		}
	default:
	}
	return predictOwn(p)
}

func predictChown(p *place, user, group uint32) error {
	const unchanged = ^uint32(0)
	sameUser, sameGroup := user == unchanged || user == p.Stat.Uid, group == unchanged || group == p.Stat.Gid
	groups, _ := os.Getgroups()
	member := int(group) == os.Getegid()
	for _, own := range groups {
		member = member || own == int(group)
	}
	switch {
	case user == unchanged && group == unchanged:
		return errNoChange
	case sameUser && sameGroup && owned(&p.Stat):
		return errNoChange
	case os.Geteuid() != 0 && (!sameUser || !member):
		return unix.EPERM
	}
	return predictOwn(p)
}

// predictOwn is for a change that only a file's owner may make.
func predictOwn(p *place) error {
	if !owned(&p.Stat) {
		return unix.EPERM
	}
	var fs unix.Statfs_t
	if unix.Statfs(p.HostDir, &fs) == nil && fs.Flags&unix.ST_RDONLY != 0 {
		return unix.EROFS
	}
	return nil
}

// unconfined answers as the host would. A read-only mount says EROFS even to
// removing what is not there.
func unconfined(outcome error) answer {
	if errors.Is(outcome, errNoChange) {
		return succeed
	}
	return answerFor(outcome)
}

func predictMknod(p *place, mode uint64) error {
	kind := mode & unix.S_IFMT
	if (kind == unix.S_IFCHR || kind == unix.S_IFBLK) && unix.Geteuid() != 0 {
		return unix.EPERM
	}
	return predictCreate(p)
}

func predictBind(p *place) error {
	if p.Exists() {
		return unix.EADDRINUSE
	}
	return predictCreate(p)
}

// predictConnect finds out whether a socket is alive without its server
// noticing: a datagram socket sends nothing when it connects, and a stream
// socket refuses it for its type only if it is there.
func predictConnect(path string) error {
	file, err := unix.Open(path, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(file)
	probe, err := unix.Socket(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(probe)
	err = unix.Connect(probe, &unix.SockaddrUnix{Name: notify.FDPath(file)})
	if errors.Is(err, unix.EPROTOTYPE) {
		return nil
	}
	return err
}
