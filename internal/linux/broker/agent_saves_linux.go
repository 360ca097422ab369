package broker

import (
	"errors"
	"io"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// An agent's file tool saves by way of a temp file with a random name, which a grant of the file does not cover.
// So the denial names the file. Once that is granted, the temp file is one in memory, and its rename writes the file.

// maxSaves bounds the temp files in memory.
const maxSaves = 16

// beginSave is for a new file where nothing may be written.
func (a *agentCalls) beginSave(r *request, temp *place) (outcome answer, handled bool) {
	name := a.Home.SavedThrough(temp.Path)
	if name == "" || !r.how.Has(unix.O_CREAT) || !paths.IsDir(paths.Parent(temp.Path)) {
		return proceed, false
	}
	file := a.resolve(r, name, false)
	if file == nil || len(a.saves) >= maxSaves {
		return proceed, false
	}
	if rule := a.stoppedBy(editToFill(file)); rule != "" {
		return a.deny(r, editToFill(file), rule), true
	}
	if !a.rules().Entry(file.Path) {
		return proceed, false
	}
	fd, err := unix.MemfdCreate("save", unix.MFD_CLOEXEC)
	if err != nil {
		return answerFor(err), true
	}
	_ = unix.Fchmod(fd, r.Caller().ApplyUmask(r.how.Mode)) // it is our own
	a.dropSave(temp.Path)
	a.saves[temp.Path] = os.NewFile(uintptr(fd), name)
	return r.returnFile(fd), true
}

func editToFill(p *place) edit {
	if p.Exists() {
		return edit{place: p, change: guard.Modify}
	}
	return edit{place: p, change: guard.Create}
}

// endSave is for the rename or removal of such a temp file.
func (a *agentCalls) endSave(r *request, temp, to *place) answer {
	if r.Action == notify.Unlink {
		a.dropSave(temp.Path)
		return succeed
	}
	isFile := to.Is(unix.S_IFREG) || !to.Exists()
	if r.Action != notify.Rename || !a.rules().Entry(to.Path) || !isFile {
		return answer(unix.EXDEV)
	}
	e := editToFill(to)
	if refusal := a.admit(r, e); refusal != proceed {
		return refusal
	}
	defer a.dropSave(temp.Path)
	a.activity.begin(r)
	a.beforeChange(to)
	defer a.tier.rebind(to.Path)
	return a.inHostDir(to.Path, func(dir int, name string) error { return copyTo(dir, name, a.saves[temp.Path]) })
}

func copyTo(dir int, name string, content *os.File) error {
	info, err := content.Stat()
	if err != nil {
		return err
	}
	const flags = unix.O_WRONLY | unix.O_CREAT | unix.O_TRUNC | unix.O_NOFOLLOW | unix.O_NONBLOCK | unix.O_CLOEXEC
	fd, err := unix.Openat(dir, name, flags, uint32(info.Mode().Perm()))
	if err != nil {
		return err
	}
	file := os.NewFile(uintptr(fd), name)
	_, err = io.Copy(file, io.NewSectionReader(content, 0, info.Size()))
	return errors.Join(err, file.Close())
}

func (a *agentCalls) dropSave(temp string) {
	_ = a.saves[temp].Close() // it may be nil
	delete(a.saves, temp)
}

func (a *agentCalls) close() {
	for temp := range a.saves {
		a.dropSave(temp)
	}
}
