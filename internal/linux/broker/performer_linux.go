package broker

import (
	"errors"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// A performer makes the allowed calls that can destroy a file, in a run that is saved. If such a call proceeded, the
// kernel would read its path again, and a command that had changed that meanwhile would destroy a file unsaved.
//
// It works in the sandbox's own mounts and follows no symlink, so it can do nothing that the command could not.
// What it cannot do exactly as the kernel would for the caller proceeds, and is left to [suspects].
type performer struct {
	*sandbox
	opener   *opener
	disposal *disposal
	receipts *receipts
	// agent is nil unless the command is a whole agent.
	agent  *agentCalls
	isRoot bool
	// last is set if the call before removed a file from a directory that its caller has open.
	last openDir
}

type openDir struct {
	thread int32
	fd     int
}

// mayDestroy goes by the registers alone. A link counts, as its file can be written by the new name.
func mayDestroy(r *request) bool {
	switch r.Action {
	case notify.Unlink, notify.Rmdir, notify.Rename, notify.Link, notify.Truncate, notify.Chmod:
		return true
	case notify.Creat, notify.OpenHow:
		return true
	case notify.Open:
		const exclusive = unix.O_CREAT | unix.O_EXCL
		return effectOfOpen(r.Flags())&guard.OpensFile != 0 && r.Flags()&exclusive != exclusive
	default:
		return false
	}
}

// hasNullPath reports whether such a call lacks a path that it needs. It would be taken for one on its directory.
func hasNullPath(r *request) bool {
	if !mayDestroy(r) || r.Number == unix.SYS_FCHMOD {
		return false
	}
	if (r.Action == notify.Rename || r.Action == notify.Link) && r.NewPath().Address == 0 {
		return true
	}
	return r.Path().Address == 0 && !r.HasAT(unix.AT_EMPTY_PATH)
}

func (pf *performer) takes(r *request) bool { return pf.saving.saver != nil && mayDestroy(r) }

// prepare sees each call before it is judged. The broker must not act in a directory that it only remembers,
// which someone outside may have moved. Only a thread that empties an open directory keeps that from call to call.
func (pf *performer) prepare(r *request) {
	last := pf.last
	pf.last = openDir{}
	if !pf.takes(r) || pf.makesNewFile(r) {
		return
	}
	if removesFromOpenDir(r) {
		pf.last = openDir{r.Thread, r.Path().Dir}
		if pf.last == last {
			return
		}
	}
	pf.view.ClearCache()
	pf.callers.ForgetWorkingDirs()
}

// makesNewFile reports whether an open finds its name free. The kernel then makes the call, and the receipt checks it.
func (pf *performer) makesNewFile(r *request) bool {
	creates := r.Action == notify.Creat || r.Action == notify.Open && r.Flags()&unix.O_CREAT != 0
	if !creates || !r.alone || !pf.tier.mayCache() {
		return false
	}
	p := pf.locate(r, false)
	return p != nil && p.FreeName
}

func removesFromOpenDir(r *request) bool {
	if r.Action != notify.Unlink || r.RemovesDirectory() || r.Path().Dir == unix.AT_FDCWD {
		return false
	}
	return !strings.Contains(r.PathText(), "/")
}

// perform gets a call that would proceed.
func (pf *performer) perform(r *request) answer {
	if !pf.takes(r) || r.Action == notify.OpenHow {
		return proceed
	}
	outcome := proceed
	switch {
	case r.nowhere:
		outcome = pf.withoutPlace(r)
	case r.edited == nil || !r.edited.Write:
	case lacksFile(r):
		return answer(unix.ENOENT)
	case pf.actsAlike(r):
		outcome = pf.atPlace(r, r.edited)
	}
	// In a user namespace of its own, the caller may get past modes that stop the broker.
	isRefusal := outcome == answer(unix.EACCES) || outcome == answer(unix.EPERM)
	if isRefusal && r.Caller().Capabilities()&(1<<unix.CAP_SYS_ADMIN) != 0 {
		return proceed
	}
	return outcome
}

// actsAlike reports whether the broker has no right over a file that the caller lacks.
func (pf *performer) actsAlike(r *request) bool {
	const rootsOwn = 1<<unix.CAP_DAC_OVERRIDE | 1<<unix.CAP_FOWNER
	// Root's command never has this one, except in a user namespace of its own, where the others mean less.
	const ofOwnNamespace = 1 << unix.CAP_SYS_ADMIN
	if pf.opener.selfConfined {
		return false
	}
	return !pf.isRoot || r.Caller().Capabilities()&(rootsOwn|ofOwnNamespace) == rootsOwn
}

// lacksFile reports whether a call needs a file that was not there. One that has come since was not judged.
func lacksFile(r *request) bool {
	if isOpen(r) {
		return false
	}
	if r.Action == notify.Rename && r.Flags()&unix.RENAME_EXCHANGE != 0 && !r.edited.Exists() {
		return true
	}
	file := subject(r)
	return file != nil && !file.Exists()
}

func isOpen(r *request) bool { return r.Action == notify.Open || r.Action == notify.Creat }

// subject returns the file that an allowed call moves, removes or changes. It may be nil.
func subject(r *request) *place {
	if r.Action == notify.Rename || r.Action == notify.Link {
		return r.source
	}
	return r.edited
}

func (pf *performer) atPlace(r *request, p *place) answer {
	file := subject(r)
	if p.Detour != "" || file != nil && file.Detour != "" {
		return proceed // the command's path leads elsewhere, and it has a denial for that
	}
	switch r.Action {
	case notify.Unlink, notify.Rmdir:
		return pf.remove(r, p)
	case notify.Rename, notify.Link:
		return pf.move(r, move{from: file, to: p})
	case notify.Truncate, notify.Chmod:
		return pf.changeFile(r, p)
	default:
		return pf.create(r, p)
	}
}

// lastName returns the name of a place in its directory, with the ending that the caller gave it.
// The kernel has errors of its own for a path that ends in dots or a slash.
func lastName(p *place) string {
	trimmed := strings.TrimRight(p.Spelling, "/")
	given := trimmed[strings.LastIndexByte(trimmed, '/')+1:]
	if isDots(given) {
		return given
	}
	if len(trimmed) < len(p.Spelling) {
		return filepath.Base(p.Path) + "/"
	}
	return filepath.Base(p.Path)
}

func endsInName(p *place) bool { return !isDots(lastName(p)) }

func isDots(name string) bool { return name == "." || name == ".." }

// openUnlessMounted fails with EBUSY at a mount point. The kernel looks for those only in the namespace of whoever
// removes or renames a file. For the broker it would take the name away, and the mount that protects it too.
func openUnlessMounted(dir int, name string) (fd int, err error) {
	if isDots(name) {
		return -1, unix.EINVAL
	}
	how := unix.OpenHow{
		Flags:   unix.O_PATH | unix.O_NOFOLLOW | unix.O_CLOEXEC,
		Resolve: unix.RESOLVE_NO_SYMLINKS | unix.RESOLVE_NO_XDEV,
	}
	fd, err = unix.Openat2(dir, strings.TrimSuffix(name, "/"), &how)
	if errors.Is(err, unix.EXDEV) {
		return -1, unix.EBUSY
	}
	return fd, err
}

// checkUnmounted returns nil if a name is known to be no mount point.
func checkUnmounted(dir int, name string) error {
	fd, err := openUnlessMounted(dir, name)
	if err == nil {
		return unix.Close(fd)
	}
	if errors.Is(err, unix.ENOENT) || errors.Is(err, unix.EINVAL) {
		return nil
	}
	return err
}

func (pf *performer) remove(r *request, p *place) answer {
	dir, release, err := pf.view.OpenParent(p.Path)
	if err != nil {
		return answerFor(err)
	}
	defer release()
	name := lastName(p)
	if !pf.disposal.hold(p, dir, name, r.Now) {
		err = checkUnmounted(dir, name)
	}
	switch {
	case errors.Is(err, unix.EBUSY) && p.Is(unix.S_IFDIR) && !r.RemovesDirectory():
		return answer(unix.EISDIR)
	case err != nil:
		return answerFor(err)
	case !r.mayActFor():
		return proceed
	}
	return answerFor(uninterrupted(func() error { return unix.Unlinkat(dir, name, removalFlags(r)) }))
}

// removalFlags leaves it to the kernel to refuse those that it does not know.
func removalFlags(r *request) int {
	if r.Action == notify.Rmdir {
		return unix.AT_REMOVEDIR
	}
	return int(int32(r.Flags()))
}
