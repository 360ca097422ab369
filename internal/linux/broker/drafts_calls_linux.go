package broker

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/tracer"
)

// take makes an edit to a draft in place of a protected file, if the edit may turn out to be no change.
func (ds *drafts) take(r *request, e edit, rule cordon.Rule, predict func() error) (outcome answer, taken bool) {
	if rule != cordon.RuleProtected || !e.Seen() || !r.mayActFor() {
		return proceed, false
	}
	known := ds.at(e.Path)
	opens := r.Action == notify.Open || r.Action == notify.OpenHow || r.Action == notify.Creat
	if !opens && ds.guard.Publishes(e.Path) {
		return proceed, false
	}
	switch r.Action {
	case notify.Open, notify.OpenHow, notify.Creat:
		return ds.open(r, e, known, predict)
	case notify.Unlink:
		return ds.remove(r, e, known, predict)
	case notify.Truncate:
		return ds.truncate(r, e, predict)
	default:
		return ds.changeAttributes(r, known)
	}
}

func (ds *drafts) open(r *request, e edit, d *draft, predict func() error) (answer, bool) {
	switch {
	case d != nil && d.removed && !r.how.Has(unix.O_CREAT):
		return answer(unix.ENOENT), true
	case d != nil && d.removed:
		d.remake(r)
	case predict() != nil:
		return proceed, false
	case ds.guard.Publishes(e.Path):
		d = ds.vettedFor(r, e)
	case e.Is(unix.S_IFREG):
		d = ds.draftFor(r, e)
	case !e.Exists() && d == nil:
		d = ds.temporaryFor(r, e)
	}
	if d == nil {
		return proceed, false
	}
	fd, err := d.open(r.how)
	if err != nil {
		return answerFor(err), true
	}
	d.inUse = true
	d.rewritten = d.rewritten || r.how.Has(unix.O_TRUNC)
	caller, listener, id, closeOnExec := int(r.Thread), r.listener, r.ID, r.how.Has(unix.O_CLOEXEC)
	// Without the broker's lock, which the tracer may need before it can go on.
	ds.tasks.start(func() {
		ds.signals.tracer.Watch(caller, tracer.Writing)
		listener.HandOver(id, fd, closeOnExec)
	})
	return answered, true
}

// remake makes the draft the empty file that a call creates.
func (d *draft) remake(r *request) {
	_ = d.file.Truncate(0) // it is in memory
	d.giveMode(r.Caller().ApplyUmask(r.how.Mode))
	d.removed, d.remade, d.rewritten = false, true, true
}

// temporaryFor returns a draft for a new name in a protected directory, if that looks like a step in replacing a
// file there. Where a person can be asked, they are: the file would have to be made after all.
func (ds *drafts) temporaryFor(r *request, e edit) *draft {
	const maxSiblings = 64
	dir, name := paths.Parent(e.Path), filepath.Base(e.Path)
	inProtectedDir := ds.rules().At(dir).Rule == cordon.RuleProtected
	if !inProtectedDir || ds.denier.holds.ask != nil || strings.HasSuffix(name, ".lock") {
		return nil
	}
	if !e.exclusive && !r.how.Has(unix.O_TRUNC) {
		return nil // as by touch or >>, which want the file itself
	}
	madeUp := e.exclusive && e.private || strings.Contains(strings.ToLower(name), "tmp")
	var versions [][]byte
	size := 0
	entries, _ := os.ReadDir(e.HostDir)
	for _, entry := range entries[:min(len(entries), maxSiblings)] {
		if !madeUp && !isTemporaryOf(name, entry.Name()) || size > maxDraft {
			continue
		}
		if content, ok := ds.read(dir + "/" + entry.Name()); ok {
			versions, size = append(versions, content), size+len(content)
		}
	}
	if len(versions) == 0 {
		return nil
	}
	d := ds.add(r, e, nil, versions)
	if d != nil {
		d.temporary = true
		d.remake(r)
	}
	return d
}

// isTemporaryOf reports whether a name is a file's with an ending for one use, such as ".new" or a process ID.
func isTemporaryOf(name, file string) bool {
	ending, ok := strings.CutPrefix(strings.TrimPrefix(name, "."), strings.TrimPrefix(file, "."))
	if !ok || strings.IndexAny(ending, ".-_") != 0 {
		return false
	}
	return strings.ContainsAny(ending, "0123456789") || slices.Contains([]string{"new", "temp", "part"}, ending[1:])
}

func (ds *drafts) remove(r *request, e edit, d *draft, predict func() error) (answer, bool) {
	switch {
	case r.RemovesDirectory():
		return proceed, false
	case d != nil && d.removed:
		return answer(unix.ENOENT), true
	case d != nil && d.temporary:
	case !e.Is(unix.S_IFREG) || predict() != nil || !ds.mayRemake(r, e.Path):
		return proceed, false
	default:
		d = ds.draftFor(r, e)
	}
	if d == nil {
		return proceed, false
	}
	d.removed = true
	return ds.signals.watchThen(r, tracer.Writing, succeed), true
}

// mayRemake guesses whether the process that removes a file will make it again. If not, the
// command is better off to learn of the denial at once. The file stays either way.
func (ds *drafts) mayRemake(r *request, path string) bool {
	if r.Path().Dir != unix.AT_FDCWD {
		return false // one step in removing a tree
	}
	if command := gitCommand(r.Caller()); command != "" {
		_, taken := ds.checkouts.taken[path]
		return command == "apply" && taken
	}
	return !slices.Contains([]string{"rm", "unlink"}, r.Caller().Programs()[0])
}

func (ds *drafts) truncate(r *request, e edit, predict func() error) (answer, bool) {
	size := int64(r.Args[1])
	if !e.Is(unix.S_IFREG) || size > e.Stat.Size || predict() != nil {
		return proceed, false
	}
	d := ds.draftFor(r, e)
	if d == nil {
		return proceed, false
	}
	d.rewritten = true
	return ds.signals.watchThen(r, tracer.Writing, answerFor(d.file.Truncate(size))), true
}

// changeAttributes takes the calls with which a program finishes a file that it has written. d may be nil.
func (ds *drafts) changeAttributes(r *request, d *draft) (answer, bool) {
	if d == nil || !d.rewritten || d.removed {
		return proceed, false
	}
	switch {
	case r.Action == notify.Times, r.Action == notify.Chown && d.temporary:
		return succeed, true
	case r.Action == notify.Chmod && d.remade, setsAccessList(r):
		return answerFor(changeAttributes(r, d.procPath())), true
	}
	return proceed, false
}

// setsAccessList is true of the way in which cp and sed set a mode.
func setsAccessList(r *request) bool {
	if r.Action != notify.SetXattr {
		return false
	}
	const sizeOfPlainMode = 28
	name, _ := r.Text(r.Value())
	return name == "system.posix_acl_access" && r.AfterValue(2) == sizeOfPlainMode
}

// placeBehind returns the protected file whose draft is the descriptor that a call acts on, or nil.
func (ds *drafts) placeBehind(r *request) *place {
	if len(ds.all) == 0 {
		return nil
	}
	fd := r.Path().Dir
	if name, given := givenName(r); given {
		var own bool
		fd, own = fileview.OwnDescriptor(name)
		if !own {
			return nil
		}
	}
	d := ds.behind(r, fd)
	if d == nil || d.isVetted() || ds.granted(d) {
		return nil
	}
	return d.edit.place
}

// renameSame answers a rename that would replace a protected file with its like. Only the old name goes.
func (w *writes) renameSame(r *request, m move) (outcome answer, same bool) {
	ds := w.drafts
	if m.flags != 0 || !m.to.Is(unix.S_IFREG) || !m.to.Seen() {
		return proceed, false
	}
	edits := m.renameEdits()
	if m.to.Write && !gitrepo.Obeys(m.to.Path) || w.stoppedBy(edits[1]) != cordon.RuleProtected {
		return proceed, false
	}
	original, ok := ds.read(m.to.Path)
	if !ok || !r.mayActFor() {
		return proceed, false
	}
	if d := ds.at(m.from.Path); d != nil && d.temporary && !d.removed {
		if !d.hasMode(m.to.Stat.Mode) || !bytes.Equal(d.content(), original) {
			return w.deny(r, edits[1], cordon.RuleProtected), true
		}
		d.removed = true
	} else if !w.removeIfSame(r, m, original) {
		return proceed, false
	}
	ds.dropIf(func(d *draft) bool { return d.edit.Path == m.to.Path })
	return succeed, true
}

func (w *writes) removeIfSame(r *request, m move, original []byte) (removed bool) {
	leaves := edit{place: m.from, change: guard.Remove}
	if !m.from.Is(unix.S_IFREG) || !m.from.Seen() || m.from.Stat.Mode != m.to.Stat.Mode {
		return false
	}
	if m.predictRename() != nil || w.stoppedBy(leaves) != "" {
		return false
	}
	content, ok := w.drafts.read(m.from.Path)
	if !ok || !bytes.Equal(content, original) || w.allow(r, leaves) != nil {
		return false
	}
	// In the sandbox's view, so that its mounts have the last word.
	dir, err := w.view.Open(paths.Parent(m.from.Path), unix.O_DIRECTORY)
	if err != nil {
		return false
	}
	defer unix.Close(dir)
	return unlink(dir, filepath.Base(m.from.Path), false) == nil
}
