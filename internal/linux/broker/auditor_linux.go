package broker

import (
	"errors"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// An auditor has the last word on a call that would proceed: it says which receipt the call must leave.
type auditor struct {
	*sandbox
	activity *activity
	opener   opener
}

// account answers the call itself where that is simple and the call would leave no receipt.
func (a *auditor) account(r *request) answer {
	due := receipt{call: r.Number, effect: effectOf(r.Action, r.Flags()), looked: r.Now}
	if due.effect == 0 {
		return proceed
	}
	if !r.changing {
		a.activity.begin(r)
	}
	outcome := a.expect(r, &due)
	if outcome == proceed && due.path != "" && !a.opener.selfConfined {
		due.move = move{from: r.source, to: r.target}
		if r.Action == notify.Rename {
			due.move.flags = r.Flags()
		}
		due.hasSlash = r.source == nil && r.Action != notify.Symlink && strings.HasSuffix(r.PathText(), "/")
	}
	r.mustCreate = r.mustCreate && due.path != ""
	due.mustCreate = r.mustCreate
	if outcome == proceed {
		a.activity.receipts.add(r.Thread, due)
	}
	return outcome
}

// effectOf goes by the registers alone, which the command cannot change.
func effectOf(action notify.Action, flags uint64) guard.Effect {
	switch action {
	case notify.Open:
		return effectOfOpen(flags)
	case notify.OpenHow, notify.Creat:
		return guard.MakesFile | guard.OpensFile
	case notify.Link:
		return guard.MakesFile | guard.MakesOther | guard.OpensFile
	case notify.Mkdir:
		return guard.MakesDirectory
	case notify.Mknod:
		return guard.MakesFile | guard.MakesOther
	case notify.Symlink:
		return guard.MakesOther
	case notify.Rename:
		return guard.MakesName | guard.OpensFile | guard.MovesDirectory
	case notify.Truncate:
		return guard.OpensFile
	default:
		return 0
	}
}

func effectOfOpen(flags uint64) (effect guard.Effect) {
	if flags&(unix.O_PATH|unix.O_DIRECTORY) != 0 && flags&unix.O_CREAT == 0 {
		return 0 // O_TMPFILE too
	}
	if flags&unix.O_CREAT != 0 {
		effect |= guard.MakesFile
	}
	if flags&notify.WriteFlags&^unix.O_CREAT != 0 {
		effect |= guard.OpensFile
	}
	return effect
}

// expect fills in the name that a call will make, if it will make one.
func (a *auditor) expect(r *request, due *receipt) answer {
	if r.target == nil {
		return a.opener.reopenPipe(r)
	}
	if makesPlainName(r, due.effect) {
		due.fileType, due.path = newFileType(r), r.target.Path
		return proceed
	}
	var before unix.Stat_t
	err := a.view.Lstat(r.target.Path, &before)
	exists := err == nil
	switch {
	case a.crossesMounts(r) && (!exists || r.Action == notify.Rename):
		return answer(unix.EXDEV)
	case exists && mustBeNew(r):
		return answer(unix.EEXIST)
	case exists && r.Action != notify.Rename:
		due.opensPipe = before.Mode&unix.S_IFMT == unix.S_IFIFO
		return a.opener.openExisting(r, &before)
	case !exists && !errors.Is(err, unix.ENOENT):
		return proceed
	case !exists && paths.Within(r.target.Path, "/proc/self"):
		return proceed // the sandbox's /proc has no "self" for this process
	case !exists && a.entries[r.target.Path] == 0 && a.failsForMissingName(r, due.effect):
		return answer(unix.ENOENT)
	case r.contested:
		return proceed
	}
	due.fileType = newFileType(r)
	if r.source != nil {
		due.inode = r.source.Stat.Ino
	}
	if due.fileType != 0 && (!exists || due.inode != before.Ino) {
		due.path = r.target.Path
	}
	return proceed
}

// makesPlainName reports whether a call makes a new file or directory, as the broker has found out already.
func makesPlainName(r *request, effect guard.Effect) bool {
	if r.Action != notify.Open && r.Action != notify.Mkdir {
		return false
	}
	return effect&guard.MakesName != 0 && r.alone && r.target.FreeName
}

func mustBeNew(r *request) bool {
	switch r.Action {
	case notify.Mkdir, notify.Mknod, notify.Symlink:
		return true
	case notify.Link:
		return r.source != nil && r.source.Exists()
	case notify.Rename:
		return r.Flags() == unix.RENAME_NOREPLACE && r.source.Exists()
	default:
		return r.how.Has(unix.O_CREAT | unix.O_EXCL)
	}
}

// crossesMounts is true of a link from a tool's cache, say, which the tool then replaces with a copy.
func (a *auditor) crossesMounts(r *request) bool {
	if r.source == nil || !r.source.Exists() || r.source.Store == r.target.Store {
		return false
	}
	from, to := a.view.MountOf(paths.Parent(r.source.Path)), a.view.MountOf(paths.Parent(r.target.Path))
	return from != 0 && to != 0 && from != to
}

// failsForMissingName is for a call whose target is absent.
func (a *auditor) failsForMissingName(r *request, effect guard.Effect) bool {
	var stat unix.Stat_t
	switch {
	case r.Action == notify.OpenHow:
		return false
	case effect&guard.MakesName == 0:
		return true
	case r.source != nil && !r.source.Exists():
		return errors.Is(a.view.Lstat(r.source.Path, &stat), unix.ENOENT)
	}
	return errors.Is(a.view.Lstat(paths.Parent(r.target.Path), &stat), unix.ENOENT)
}

func newFileType(r *request) uint32 {
	switch r.Action {
	case notify.Mkdir:
		return unix.S_IFDIR
	case notify.Symlink:
		return unix.S_IFLNK
	case notify.Mknod:
		return uint32(r.Value()) & unix.S_IFMT
	case notify.Rename, notify.Link:
		if r.source != nil {
			return r.source.Stat.Mode & unix.S_IFMT
		}
	default:
	}
	return unix.S_IFREG
}
