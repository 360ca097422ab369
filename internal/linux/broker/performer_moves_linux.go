package broker

import (
	"cmp"
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

func (pf *performer) move(r *request, m move) answer {
	if m.from == nil {
		return pf.linkUnnamed(r, m.to)
	}
	if !pf.mayMove(r, m) {
		return proceed
	}
	fromDir, err := pf.view.Open(paths.Parent(m.from.Path), unix.O_DIRECTORY)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fromDir)
	toDir, err := pf.view.Open(paths.Parent(m.to.Path), unix.O_DIRECTORY)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(toDir)
	if !r.mayActFor() {
		return proceed
	}
	// Another run may swap the source after it was judged. The receipt then tells the guard.
	due := receipt{call: r.Number, effect: effectOf(r.Action, 0), looked: r.Now, path: m.to.Path}
	due.inode, due.fileType = m.from.Stat.Ino, newFileType(r)
	pf.receipts.add(r.Thread, due)
	outcome := pf.moveBetween(r, m, fromDir, toDir)
	if outcome == succeed {
		pf.receipts.conclude(r.Thread)
	} else {
		pf.receipts.cancel(r.Thread)
	}
	return outcome
}

func (pf *performer) moveBetween(r *request, m move, fromDir, toDir int) answer {
	from, to := lastName(m.from), lastName(m.to)
	if r.Action == notify.Link {
		const resolved = unix.AT_SYMLINK_FOLLOW | unix.AT_EMPTY_PATH
		from = filepath.Base(m.from.Path)
		flags := int(int32(r.Flags())) &^ resolved
		return answerFor(uninterrupted(func() error { return unix.Linkat(fromDir, from, toDir, to, flags) }))
	}
	err := cmp.Or(checkUnmounted(fromDir, from), checkUnmounted(toDir, to))
	if errors.Is(err, unix.EBUSY) {
		return pf.whyNotMoved(r, m)
	}
	if err != nil {
		return answerFor(err)
	}
	flags := uint(uint32(r.Flags()))
	return answerFor(uninterrupted(func() error { return unix.Renameat2(fromDir, from, toDir, to, flags) }))
}

// whyNotMoved is for a rename from or to a mount point. The kernel has other complaints first, which mv counts on.
func (pf *performer) whyNotMoved(r *request, m move) answer {
	switch {
	case pf.crossesMounts(m):
		return answer(unix.EXDEV)
	case r.Flags() == unix.RENAME_NOREPLACE && m.to.Exists():
		return answer(unix.EEXIST)
	}
	return answer(unix.EBUSY)
}

func (pf *performer) crossesMounts(m move) bool {
	return pf.view.MountOf(paths.Parent(m.from.Path)) != pf.view.MountOf(paths.Parent(m.to.Path))
}

// mayMove is false where Landlock has a say in a move that the mounts have not.
func (pf *performer) mayMove(r *request, m move) bool {
	if pf.agent.mayReachState(m.from) || pf.agent.mayReachState(m.to) || !m.from.Write {
		return false
	}
	return !pf.tier.stopsMove(r, m) || pf.crossesMounts(m)
}

// linkUnnamed gives a name to a file that was opened with O_TMPFILE.
func (pf *performer) linkUnnamed(r *request, to *place) answer {
	file, ok := openOwnFile(r)
	if !ok {
		r.deadEnd = r.Path()
		return pf.withoutPlace(r)
	}
	defer unix.Close(file)
	var stat unix.Stat_t
	isUnnamed := unix.Fstat(file, &stat) == nil && stat.Nlink == 0 && stat.Mode&unix.S_IFMT == unix.S_IFREG
	if !isUnnamed || !r.HasAT(unix.AT_SYMLINK_FOLLOW|unix.AT_EMPTY_PATH) || !pf.mayMove(r, move{from: to, to: to}) {
		return proceed
	}
	dir, release, err := pf.view.OpenParent(to.Path)
	if err != nil {
		return answerFor(err)
	}
	defer release()
	if !r.mayActFor() {
		return proceed
	}
	return answerFor(unix.Linkat(unix.AT_FDCWD, notify.FDPath(file), dir, lastName(to), unix.AT_SYMLINK_FOLLOW))
}
