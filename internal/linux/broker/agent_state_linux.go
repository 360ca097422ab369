package broker

import (
	"crypto/rand"
	"errors"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// An agent outside would read or write a transcript or a memory through a symlink in the state, and so reach
// for the confined one what that cannot reach itself.

func (a *agentCalls) isSharedState(p *place) bool {
	return a != nil && p.WritesHost() && paths.WithinAny(p.Path, a.SharedState)
}

// leadsToState reports whether p is a directory on the way to the state, or would be.
func (a *agentCalls) leadsToState(p *place) bool {
	isBelow := func(state string) bool { return state != p.Path && paths.Within(state, p.Path) }
	return a != nil && slices.ContainsFunc(a.SharedState, isBelow)
}

// mayReachState reports whether a symlink at p could be taken for a part of the state.
func (a *agentCalls) mayReachState(p *place) bool {
	return a.isSharedState(p) || a.leadsToState(p) || a.spellsState(p)
}

// lacksRights reports whether Landlock gives no symlink or directory the name p, and moves nothing to it or from it.
func (a *agentCalls) lacksRights(p *place) bool {
	return a != nil && !a.allRights.reach(paths.Parent(p.Path))
}

// finishEdit makes an allowed symlink or directory, if Landlock would not let the agent.
func (a *agentCalls) finishEdit(r *request, e edit) (outcome answer, handled bool) {
	if r.Action != notify.Symlink && r.Action != notify.Mkdir {
		return proceed, false
	}
	// The path is not the one that was seen first, or symlinkInState would have had the call.
	if r.Action == notify.Symlink && (a.isSharedState(e.place) || a.leadsToState(e.place)) {
		return a.denySymlink(r, e.place), true
	}
	if !a.lacksRights(e.place) || a.rules().Entry(e.Path) {
		return proceed, false
	}
	if a.rules().SpellsHidden(e.Path) || a.spellsState(e.place) {
		return answer(unix.EACCES), true
	}
	if !r.mayActFor() {
		return answer(unix.EINTR), true
	}
	// In the sandbox's view, so that its mounts have the last word.
	dir, err := a.view.Open(paths.Parent(e.Path), unix.O_DIRECTORY)
	if err != nil {
		return answerFor(err), true
	}
	defer unix.Close(dir)
	return performAt(r, e.place, dir, filepath.Base(e.Path)), true
}

// spellsState reports whether a file system that ignores case would take p for a place in the state.
func (a *agentCalls) spellsState(p *place) bool {
	isWithin := func(state string) bool { return paths.Within(strings.ToLower(p.Path), strings.ToLower(state)) }
	return a != nil && !paths.WithinAny(p.Path, a.SharedState) && slices.ContainsFunc(a.SharedState, isWithin)
}

// stopsMove reports whether Landlock would refuse an allowed move for the sake of the state.
func (a *agentCalls) stopsMove(m move) bool {
	staysPlain := m.from.Is(unix.S_IFREG) && paths.Parent(m.from.Path) == paths.Parent(m.to.Path)
	return !staysPlain && (a.lacksRights(m.from) || a.lacksRights(m.to))
}

// symlinkInState makes one that stays in the state. It is absolute, so that no later move changes where it leads.
func (a *agentCalls) symlinkInState(r *request, p *place) answer {
	target, ok := r.Text(r.Args[0])
	if !ok {
		return answer(unix.EFAULT)
	}
	if !paths.IsAbs(target) {
		target = paths.Parent(p.Path) + "/" + target
	}
	target = paths.Canonical(target)
	if !paths.WithinAny(target, a.SharedState) {
		return a.denySymlink(r, p)
	}
	if a.denier.denyBelow(r, p.Path, true) {
		return answer(unix.EROFS)
	}
	e := edit{place: p, change: guard.Replace, special: true}
	if refusal := a.admit(r, e); refusal != proceed {
		return refusal
	}
	if err := a.allow(r, e); err != nil {
		return answerFor(err)
	}
	return a.inHostDir(p.Path, func(dir int, name string) error { return unix.Symlinkat(target, dir, name) })
}

// denySymlink proposes no grant, as the place is writable already.
func (a *agentCalls) denySymlink(r *request, p *place) answer {
	a.denier.deny(r, cordon.OpWrite, p.Path, cordon.RuleProtected)
	return answer(unix.EROFS)
}

// finishMoveInState makes an allowed move that has an end in the state, as Landlock refuses most of those.
func (a *agentCalls) finishMoveInState(r *request, m move) answer {
	enters := !a.isSharedState(m.from)
	placesSymlink := m.from.Is(unix.S_IFLNK) && a.isSharedState(m.to)
	switch {
	case placesSymlink && (enters || a.leadsOutOfState(m.from)):
		return a.denySymlink(r, m.to)
	case enters && !m.from.Is(unix.S_IFREG):
		return answer(unix.EXDEV) // so that it is copied, and each symlink in it is judged
	}
	source, target := a.hostPath(m.from), a.hostPath(m.to)
	holdsNodes := len(a.rules().Below(m.from.Path))+len(a.rules().Below(m.to.Path)) > 0
	if source == "" || target == "" || holdsNodes {
		return answer(unix.EXDEV)
	}
	if !r.mayActFor() {
		return answer(unix.EINTR)
	}
	defer a.tier.rebind(m.from.Path)
	defer a.tier.rebind(m.to.Path)
	if enters {
		return a.moveRegularFile(r, m, source, target)
	}
	return a.moveOnHost(r, m, source, target)
}

func (a *agentCalls) leadsOutOfState(link *place) bool {
	buffer := make([]byte, unix.PathMax)
	n, err := unix.Readlink(link.HostFile, buffer)
	return err != nil || !paths.WithinAny(filepath.Clean(string(buffer[:n])), a.SharedState)
}

// moveRegularFile holds on to the file, so the command cannot swap in a symlink or a directory once it was judged.
func (a *agentCalls) moveRegularFile(r *request, m move, source, target string) answer {
	return a.inHostDir(source, func(fromDir int, from string) error {
		fd, err := unix.Openat(fromDir, from, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return err
		}
		defer unix.Close(fd)
		var stat unix.Stat_t
		if unix.Fstat(fd, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFREG {
			return unix.EXDEV
		}
		toDir, err := a.view.OpenHostDir(paths.Parent(target))
		if err != nil {
			return err
		}
		defer unix.Close(toDir)
		if r.Action == notify.Link {
			return linkOpenFile(fd, toDir, filepath.Base(target))
		}
		temp := ".cordon-" + rand.Text()
		if err := linkOpenFile(fd, toDir, temp); err != nil {
			return err
		}
		// It is left if the rename fails, or if the target was this very file.
		defer unix.Unlinkat(toDir, temp, 0) //nolint:errcheck // mostly it is gone
		if err := unix.Renameat2(toDir, temp, toDir, filepath.Base(target), uint(m.flags)); err != nil {
			return err
		}
		return unix.Unlinkat(fromDir, from, 0)
	})
}

func linkOpenFile(fd, dir int, name string) error {
	err := unix.Linkat(unix.AT_FDCWD, notify.FDPath(fd), dir, name, unix.AT_SYMLINK_FOLLOW)
	if errors.Is(err, unix.EPERM) {
		return unix.EXDEV // a file system without hard links
	}
	return err
}
