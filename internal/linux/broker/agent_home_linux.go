package broker

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// What a tool, a hook or an MCP server writes in an agent's private home would be lost there. So it is judged as a
// change to the real place, and made there if the policy allows. A call that gets past this stays private.

// An AgentHome is the private directory that stands in for an agent's real ones.
type AgentHome interface {
	// MeantFor returns the real path that a change at path is meant for, or "" if it is the agent's own business.
	// isCopy is true of a file that differs from the real one, and must never be written over it.
	MeantFor(path string, caller notify.Thread) (meant string, isCopy bool)
	// NoteChange remembers who changes a path, since what a helper has made is not the agent's own.
	NoteChange(path string, caller notify.Thread)
	// IsAgent reports whether a process is the agent's own program. Any can pass for that.
	IsAgent(process notify.Thread) bool
	// SavedThrough returns the file that a tool is saving by way of this temp file, or "".
	SavedThrough(temp string) string
	// Link makes path a symlink to the real file, and Unlink removes that.
	Link(path string) error
	Unlink(path string) error
}

// realPlace returns the place that a change at p is meant for, or nil.
func (a *agentCalls) realPlace(r *request, p *place) *place {
	a.Home.NoteChange(p.Path, r.Caller())
	path, isCopy := a.Home.MeantFor(p.Path, r.Caller())
	if path == "" || !paths.IsDir(paths.Parent(p.Path)) {
		return nil
	}
	path = paths.Canonical(path)
	target := &place{Path: path, Verdict: a.rules().At(path), HostFile: path, HostDir: paths.Parent(path)}
	if target.Write && !target.WritesHost() {
		return nil // it would be no less private there
	}
	if isCopy {
		target.Write, target.Rule = false, cordon.RuleProtected
	}
	_ = unix.Lstat(path, &target.Stat) // it stays zero for a new name
	return target
}

func (a *agentCalls) openInHome(r *request) (outcome answer, handled bool) {
	how, ok := r.Opening()
	if !ok || how.Flags&notify.WriteFlags == 0 || how.Flags&(unix.O_PATH|unix.O_DIRECTORY) != 0 {
		return proceed, false
	}
	r.how = how
	p := a.locate(r, !how.Has(unix.O_NOFOLLOW) && !how.Has(unix.O_CREAT|unix.O_EXCL))
	if p == nil || !opensToWrite(how, p) {
		return proceed, false
	}
	if p.Exists() && !p.Is(unix.S_IFREG) {
		return proceed, false
	}
	if !p.Write && !p.Exists() {
		return a.beginSave(r, p)
	}
	target := a.realPlace(r, p)
	if target == nil {
		return proceed, false
	}
	isMissing := !p.Exists() && !target.Exists()
	if isMissing && !how.Has(unix.O_CREAT) {
		return proceed, false
	}
	e := edit{place: target, change: guard.Modify}
	if !target.Exists() {
		e.change, e.exclusive, e.private = guard.Create, how.Has(unix.O_EXCL), how.Mode&0o077 == 0
	}
	return a.changeReal(r, p, e), true
}

// changeNameInHome takes only the removal of a symlink that stands for a real file. A new directory
// loses nothing yet, and the first file in it is made or denied by its name.
func (a *agentCalls) changeNameInHome(r *request, p *place) (outcome answer, handled bool) {
	if r.Action == notify.Mkdir {
		a.Home.NoteChange(p.Path, r.Caller())
		return proceed, false
	}
	if r.Action == notify.Symlink || !p.Is(unix.S_IFLNK) {
		return proceed, false
	}
	target := a.realPlace(r, p)
	if target == nil || !standsFor(p, target) {
		return proceed, false
	}
	return a.changeReal(r, p, edit{place: target, change: guard.Remove}), true
}

// standsFor reports whether p is the home's symlink to a real file.
func standsFor(p, target *place) bool {
	link, err := os.Readlink(p.HostFile)
	return err == nil && target.Exists() && paths.Canonical(link) == target.Path
}

// changeReal makes the call at the real place, and then has p show the outcome.
func (a *agentCalls) changeReal(r *request, p *place, e edit) answer {
	if refusal := a.admit(r, e); refusal != proceed {
		return refusal
	}
	if !a.mayChangeOnHost(e.place) {
		return answer(unix.EROFS)
	}
	if err := a.allow(r, e); err != nil {
		return answerFor(err)
	}
	dir, err := paths.OpenDir(paths.Parent(e.Path))
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	// First, as the caller goes on as soon as it is handed an open file.
	if e.change != guard.Remove {
		if failure := a.relink(r, p, a.Home.Link); failure != succeed {
			return failure
		}
	}
	if e.change == guard.Create {
		return a.createReal(r, e, dir)
	}
	outcome := performAt(r, e.place, dir, filepath.Base(e.Path))
	a.tier.rebind(a.rules().Root(e.Path))
	switch {
	case outcome == proceed:
		return answer(unix.EACCES) // a pipe or a device
	case outcome == succeed && e.change == guard.Remove:
		return a.relink(r, p, a.Home.Unlink)
	}
	return outcome
}

// createReal shows the new file to the sandbox before it hands it over.
func (a *agentCalls) createReal(r *request, e edit, dir int) answer {
	r.how.Flags |= unix.O_EXCL // only a new file has been judged
	fd, err := openAsCaller(r, dir, filepath.Base(e.Path), true)
	if err != nil {
		return answerFor(err)
	}
	a.tier.rebind(a.rules().Root(e.Path))
	return r.handOver(fd)
}

// admit returns proceed if the broker is to make the edits, and then has made the directories that they need.
func (a *agentCalls) admit(r *request, edits ...edit) answer {
	for _, e := range edits {
		if rule := a.stoppedBy(e); rule != "" {
			return a.deny(r, e, rule)
		}
	}
	if !r.mayActFor() {
		return answer(unix.EINTR)
	}
	for _, e := range edits {
		a.makeDirs(r, paths.Parent(e.Path))
	}
	return proceed
}

// mayChangeOnHost also asks the sandbox, as a file system may have spellings of a closed name that the rules lack.
func (a *agentCalls) mayChangeOnHost(p *place) bool {
	return a.rules().Opened(p.Path) || a.hostPath(p) != "" && !a.rules().SpellsHidden(p.Path)
}

// makeDirs makes the real directories whose stand-ins were made in the home.
func (a *agentCalls) makeDirs(r *request, dir string) {
	e := edit{place: &place{Path: dir, Verdict: a.rules().At(dir)}, change: guard.Create, makesDir: true}
	if !paths.Absent(dir) || !e.WritesHost() {
		a.makeWayTo(dir)
		return
	}
	a.makeDirs(r, paths.Parent(dir))
	if a.stoppedBy(e) == "" && a.mayChangeOnHost(e.place) && a.allow(r, e) == nil {
		a.inHostDir(dir, func(parent int, name string) error { return unix.Mkdirat(parent, name, 0o755) })
		a.tier.rebind(dir)
	}
}

// relink changes the home's symlink at p.
func (a *agentCalls) relink(r *request, p *place, change func(path string) error) answer {
	a.fastPath.Invalidate(r.Now)
	a.clearCaches()
	return answerFor(change(p.Path))
}

// moveInHome is for a file that is saved by a rename, or by a hard link.
func (a *agentCalls) moveInHome(r *request, m move) (outcome answer, handled bool) {
	to := a.realPlace(r, m.to)
	if to == nil {
		return proceed, false
	}
	from, wasLinked := m.from, false
	if from.Is(unix.S_IFLNK) {
		target := a.realPlace(r, from)
		if target == nil || !standsFor(from, target) {
			return proceed, false
		}
		from, wasLinked = target, true
	}
	onHost := move{from: from, to: to, flags: m.flags}
	edits := onHost.renameEdits()
	if refusal := a.admit(r, edits[1], edits[0]); refusal != proceed {
		return refusal, true
	}
	if !a.mayChangeOnHost(to) {
		return answer(unix.EROFS), true
	}
	source := a.hostPath(from)
	if r.Action == notify.Link || source == "" || !from.Is(unix.S_IFREG) {
		return answer(unix.EXDEV), true // so that it is copied, file by file
	}
	r.source = from
	if err := errors.Join(a.allow(r, edits[0]), a.allow(r, edits[1])); err != nil {
		return answerFor(err), true
	}
	a.saving.move(r, onHost)
	outcome = a.moveRegularFile(r, onHost, source, to.Path)
	a.tier.rebind(from.Path)
	a.tier.rebind(to.Path)
	if outcome == succeed && wasLinked {
		outcome = a.relink(r, m.from, a.Home.Unlink)
	}
	if outcome == succeed {
		outcome = a.relink(r, m.to, a.Home.Link)
	}
	return outcome, true
}
