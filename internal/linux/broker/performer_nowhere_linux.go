package broker

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/notify"
)

// A call that is bound to fail must not proceed either, as its path may be another by then.

// withoutPlace is for a call whose path leads to no file with a name.
func (pf *performer) withoutPlace(r *request) answer {
	outcome := pf.followDeadEnd(r)
	// An absolute symlink has led the broker to the host's files, which the sandbox's /tmp is not among.
	if outcome == answer(unix.ENOENT) && r.NotDir {
		return answer(unix.ENOTDIR)
	}
	return outcome
}

func (pf *performer) followDeadEnd(r *request) answer {
	if r.ChangesFile() && pf.actsAlike(r) && hasPlainArguments(r) {
		own, isOwn := openOwnFile(r)
		if isOwn {
			defer unix.Close(own)
			return changeIfUnnamed(r, own)
		}
	}
	isSure := r.Lost == nil
	name, _ := r.Text(r.deadEnd.Address)
	if r.InProc {
		// Such a path means something else to the broker. A removed directory has nothing in it but a way up.
		if isSure && takesName(r) && !strings.Contains(name, "..") {
			return answer(unix.ENOENT)
		}
		return proceed
	}
	outcome := whyNowhere(r, r.deadEnd)
	if outcome == proceed && isSure && pf.view.Locate(&r.Request, r.deadEnd, followsLast(r)) != nil {
		return answer(unix.ENOENT) // its directory has been made since
	}
	return outcome
}

// whyNowhere returns the error that the kernel gives the caller for a path, or proceed if it may give none.
func whyNowhere(r *request, path notify.PathArg) answer {
	lost := r.Lost
	name, ok := r.Text(path.Address)
	switch {
	case path.Address == 0, name == "" && r.HasAT(unix.AT_EMPTY_PATH):
		return proceed
	case !ok && r.Lost == nil:
		return answer(unix.ENAMETOOLONG)
	case !ok:
		return proceed // the broker may be kept out of the caller's memory
	case name == "":
		return answer(unix.ENOENT)
	}
	start := r.Caller().FDPath(path.Dir)
	if name[0] == '/' {
		start, name = r.Caller().Proc("root"), "."+name
	} else if path.Dir == unix.AT_FDCWD {
		start = r.Caller().Proc("cwd")
	}
	dir, err := unix.Open(start, unix.O_PATH|unix.O_CLOEXEC, 0)
	if errors.Is(err, unix.ENOENT) {
		return answer(unix.EBADF)
	}
	if err != nil {
		return proceed
	}
	defer unix.Close(dir)
	return whyNowhereFrom(r, dir, name, lost == nil)
}

// whyNowhereFrom follows the path from the caller's own directory. isSure says that the broker's search was whole.
func whyNowhereFrom(r *request, dir int, name string, isSure bool) answer {
	trimmed := strings.TrimRight(name, "/")
	hasSlash := trimmed != name
	var stat unix.Stat_t
	err := unix.Fstatat(dir, trimmed, &stat, unix.AT_SYMLINK_NOFOLLOW)
	parent, _ := filepath.Split(trimmed)
	switch {
	case errors.Is(err, unix.ENOENT) && makesName(r) && isLiveDir(dir, parent):
		return proceed
	case err != nil:
		return answerFor(err)
	case !isSure:
		return proceed
	case hasSlash && r.how.Has(unix.O_CREAT):
		return answer(unix.EISDIR)
	case makesName(r) && mustBeFree(r):
		return answer(unix.EEXIST)
	case hasSlash && !followsLast(r) && stat.Mode&unix.S_IFMT != unix.S_IFDIR:
		return answer(unix.ENOTDIR)
	}
	if err := unix.Fstatat(dir, name, &stat, 0); err != nil && followsLast(r) {
		return answerFor(err)
	}
	if hasSlash && r.Action == notify.Link {
		return answer(unix.EPERM) // it is a directory
	}
	return proceed
}

func takesName(r *request) bool {
	return r.Action == notify.Unlink || r.Action == notify.Rmdir || r.Action == notify.Rename
}

// makesName reports whether the path that leads nowhere is one that the call would make.
func makesName(r *request) bool { return r.how.Has(unix.O_CREAT) || r.deadEnd != r.Path() }

func mustBeFree(r *request) bool {
	return r.Action == notify.Link || r.Action == notify.Rename && r.Flags() == unix.RENAME_NOREPLACE
}

func isLiveDir(dir int, name string) bool {
	var stat unix.Stat_t
	return unix.Fstatat(dir, name+".", &stat, 0) == nil && stat.Nlink > 0
}

// followsLast is for a path that ends in a slash, or in a symlink that leads nowhere.
func followsLast(r *request) bool { return r.ChangesFile() || isOpen(r) || r.Action == notify.Link }
