package observer

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// The policy allows two things that mounts cannot: making or removing a granted
// name in a folder that is read-only, and moving a file between two writable
// mounts. The observer does those itself, on the host, and follows no link.

// onBehalf does a call's work, and then shows the sandbox the changed paths.
func (o *Observer) onBehalf(r *request, perform func() answer, changed ...string) answer {
	if perform == nil || r.held || !o.Listener.Waiting(r.ID) {
		return proceed
	}
	outcome := perform()
	for _, path := range changed {
		o.rebind(path)
	}
	return outcome
}

// rebind keeps the mount at a granted path on the file that is there now.
func (o *Observer) rebind(path string) {
	shown, granted := o.bound[path]
	if !granted || o.Bare != nil {
		return
	}
	// Without the mount the path stays read-only, and the next change tries again.
	if now := paths.StampOf(o.named(path)).Inode; now != shown && o.Rebind(path) == nil {
		o.bound[path] = now
	}
}

func (o *Observer) inFolder(path string, call func(dir int, name string) error) answer {
	dir, err := o.openDir(paths.Parent(path))
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	return answerFor(call(dir, filepath.Base(path)))
}

// create hands over the open file, as the caller may have asked for a new one.
func (o *Observer) create(r *request, path string, how opening) answer {
	const kept = unix.O_ACCMODE | unix.O_APPEND | unix.O_NONBLOCK | unix.O_SYNC
	fd, mode := -1, r.masked(how.mode)
	outcome := o.inFolder(path, func(dir int, name string) (err error) {
		fd, err = unix.Openat(dir, name, int(how.flags&kept)|unix.O_CREAT|unix.O_EXCL|unix.O_CLOEXEC, mode)
		return err
	})
	if outcome == answer(unix.EEXIST) && !how.has(unix.O_EXCL) {
		return proceed
	}
	if outcome != succeed {
		return outcome
	}
	_ = unix.Fchmod(fd, mode) // undoes our own umask
	o.rebind(path)
	o.Listener.HandOver(r.ID, fd, how.has(unix.O_CLOEXEC))
	return answered
}

func (o *Observer) makeFolder(r *request, path string, mode uint64) answer {
	return o.inFolder(path, func(dir int, name string) error { return unix.Mkdirat(dir, name, r.masked(mode)) })
}

func (o *Observer) remove(path string, folder bool) answer {
	return o.inFolder(path, func(dir int, name string) error { return unlink(dir, name, folder) })
}

func chmodFile(path string, mode uint32) answer {
	return onFile(unix.AT_FDCWD, path, func(path string) error { return unix.Chmod(path, mode) })
}

// across finishes an allowed rename or link, by call if the kernel would refuse
// it for crossing mounts and the observer is able to.
func (o *Observer) across(r *request, from, to *place, call func(fromDir int, fromName string, toDir int, toName string) error, able bool) answer {
	granted := o.Rules.Entry(from.path) || o.Rules.Entry(to.path) || o.stale(r, from, true) || o.stale(r, to, true) ||
		o.beyond(paths.Parent(from.path)) || o.beyond(paths.Parent(to.path)) || from.is(unix.S_IFDIR) && o.carries(from, to)
	if !able || !granted && (o.Bare != nil || o.mountOf(paths.Parent(from.path)) == o.mountOf(paths.Parent(to.path))) {
		return proceed
	}
	source, target := o.onHost(from), o.onHost(to)
	if source == "" || target == "" || len(o.Rules.Below(from.path)) > 0 || len(o.Rules.Below(to.path)) > 0 {
		return proceed
	}
	outcome := o.onBehalf(r, func() answer {
		return o.inFolder(source, func(fromDir int, fromName string) error {
			toDir, err := o.openDir(paths.Parent(target))
			if err != nil {
				return err
			}
			defer unix.Close(toDir)
			if err := call(fromDir, fromName, toDir, filepath.Base(target)); err != nil {
				return err
			}
			// The command may have swapped the source since it was judged.
			if o.Rules.Entry(to.path) && paths.StampOf(o.named(target)).Is(unix.S_IFLNK) {
				_ = unix.Unlinkat(toDir, filepath.Base(target), 0)
				return unix.EROFS
			}
			return nil
		})
	}, from.path, to.path)
	if outcome == succeed && !from.WritesHost() && o.Rules.ChangesHost(to.path) && paths.IsDir(target) {
		o.Guard.Survey(false, target)
	}
	return outcome
}

func (o *Observer) mountOf(path string) uint64 {
	var stat unix.Statx_t
	_ = unix.Statx(o.Root, "."+path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_MNT_ID, &stat) // zero if it is not there
	return stat.Mnt_id
}

// onHost returns the host's path for a name that the command may change, or "".
// The mounts have the last word, as a file system may know a protected folder
// under spellings that the rules do not.
func (o *Observer) onHost(p *place) string {
	if o.Rules.Entry(p.path) || o.Bare != nil && p.Write {
		return p.path
	}
	dir, err := o.openInside(paths.Parent(p.path), unix.O_DIRECTORY)
	if err != nil {
		return ""
	}
	defer unix.Close(dir)
	var fs unix.Statfs_t
	if own := o.mountOf(p.path); unix.Fstatfs(dir, &fs) != nil || fs.Flags&unix.ST_RDONLY != 0 || own != 0 && own != o.mountOf(paths.Parent(p.path)) {
		return ""
	}
	if rest, inTemp := strings.CutPrefix(p.path, access.TempDir+"/"); inTemp && p.Write && p.Store == access.Private {
		return o.Temp + "/" + rest
	}
	if p.WritesHost() {
		return p.path
	}
	return ""
}
