package broker

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A move is a rename or a hard link.
type move struct {
	// from is nil for a link to an open file with no name.
	from, to *place
	// flags are those of a rename.
	flags uint64
}

func (m move) exchanges() bool { return m.flags&unix.RENAME_EXCHANGE != 0 }

func (m move) predictRename() error { return predictRename(m.from, m.to, m.flags) }

func (m move) renameEdits() [2]edit {
	leaves := edit{place: m.from, change: guard.Remove}
	if m.exchanges() {
		leaves = edit{place: m.from, change: guard.Replace, special: m.to.Is(unix.S_IFLNK)}
	}
	arrives := edit{
		place:    m.to,
		change:   guard.Replace,
		special:  m.from.Is(unix.S_IFLNK),
		makesDir: m.from.Is(unix.S_IFDIR),
	}
	return [2]edit{leaves, arrives}
}

func (w *writes) rename(r *request) answer {
	from := w.locate(r, false)
	if from == nil {
		return w.unplaced(r)
	}
	to := w.view.Locate(&r.Request, r.NewPath(), false)
	if to == nil {
		return w.unplacedAt(r, r.NewPath())
	}
	host, outcome := w.placeToMake(r, to)
	switch {
	case host == nil:
		return outcome
	case host != to && !host.Write:
		return w.deny(r, edit{place: host, change: guard.Replace}, host.WriteRule())
	case host != to && !from.WritesHost():
		return answer(unix.EXDEV) // the kernel would replace the symlink, and keep the file private
	}
	to = host
	m := move{from: from, to: to, flags: r.Flags()}
	if w.replacesConfig(m) {
		return w.replaceConfig(r, from, to)
	}
	if outcome, same := w.renameSame(r, m); same {
		return outcome
	}
	if w.takesWorkspaceName(r, from) {
		return w.denyWorkspaceName(r, m.predictRename())
	}
	edits := m.renameEdits()
	if refusal := w.refuse(r, edits[:], m.predictRename); refusal != proceed {
		return refusal
	}
	if refusal := w.refusePlanting(r, m); refusal != proceed {
		return refusal
	}
	movesDir := from.Is(unix.S_IFDIR) || m.exchanges() && to.Is(unix.S_IFDIR)
	if (movesDir || from.Is(unix.S_IFLNK)) && m.predictRename() == nil {
		if refusal := w.refuseTree(r, m, edits[1]); refusal != proceed {
			return refusal
		}
	}
	if movesDir {
		w.fastPath.Invalidate(r.Now)
		w.callers.Invalidate(r.Now)
	}
	if w.checkouts.isIndexLock(from.Path) {
		if outcome := w.checkouts.end(r); outcome != proceed {
			return outcome
		}
		_ = w.checkouts.renewals.mendIndex(from.Path) // without it, git's next refresh reads those files
	}
	r.source = from
	if err := errors.Join(w.allow(r, edits[0]), w.allow(r, edits[1])); err != nil {
		return answerFor(err)
	}
	w.saving.move(r, m)
	if m.flags&^unix.RENAME_NOREPLACE != 0 {
		return proceed
	}
	return w.finishMove(r, m)
}

// refuseTree is for renaming a directory or a symlink, which also changes every path below both names.
func (w *writes) refuseTree(r *request, m move, arrives edit) answer {
	if w.denier.denyBelow(r, m.from.Path, m.exchanges()) || w.denier.denyBelow(r, m.to.Path, true) {
		return answer(unix.EROFS)
	}
	if w.view.HoldsLayer(m.from.Path) {
		return answer(unix.EBUSY) // as for a mount point
	}
	if m.exchanges() {
		return answer(unix.EINVAL) // as a file system without it says; the guard cannot follow
	}
	if !w.guard.Moving(m.from.Path, m.to.Path) {
		return w.deny(r, arrives, cordon.RuleProtected)
	}
	return proceed
}

// replacesConfig reports whether a rename is the way in which git saves a config file that the guard vets.
func (w *writes) replacesConfig(m move) bool {
	if !m.from.Is(unix.S_IFREG) || !m.from.WritesHost() || m.exchanges() {
		return false
	}
	if paths.Parent(m.from.Path) != paths.Parent(m.to.Path) {
		return false
	}
	return w.guard.Vets(m.to.Path) && m.predictRename() == nil
}

func (w *writes) replaceConfig(r *request, lock, config *place) answer {
	w.activity.begin(r)
	w.activity.receipts.contest(config.Path)
	w.beforeChange(config)
	w.beforeChange(lock)
	if !r.mayActFor() {
		return proceed
	}
	err := w.guard.ReplaceConfig(lock.Path, config.Path)
	if errors.Is(err, guard.ErrHarmful) {
		return w.deny(r, edit{place: config}, cordon.RuleProtected)
	}
	return answerFor(err)
}

func (w *writes) link(r *request) answer {
	from := w.locate(r, r.HasAT(unix.AT_SYMLINK_FOLLOW))
	to := w.view.Locate(&r.Request, r.NewPath(), false)
	if to == nil || r.Lost != nil {
		return w.unplacedAt(r, r.NewPath())
	}
	predict := func() error { return predictLink(from, to) }
	e := edit{place: to, change: guard.Replace, special: from == nil || from.Is(unix.S_IFLNK)}
	if refusal := w.refuse(r, []edit{e}, predict); refusal != proceed {
		return refusal
	}
	if w.guard.NamesPointer(to.Path) {
		return w.linkPointer(r, from, to)
	}
	r.source = from
	if err := w.allow(r, e); err != nil {
		return answerFor(err)
	}
	if from == nil {
		return proceed
	}
	// A second name would make the file writable.
	if rule := w.stoppedBy(edit{place: from, change: guard.Modify}); rule != "" {
		if err := predict(); err != nil {
			return unconfined(err)
		}
		return w.denier.denyLink(r, from, to, rule)
	}
	if w.probesStore(from, to) {
		return w.makeEmpty(r, to.Path)
	}
	if !from.WritesHost() || !to.WritesHost() {
		return proceed
	}
	return w.finishMove(r, move{from: from, to: to})
}

// finishMove makes an allowed move on the host, if the kernel would refuse it in the sandbox and the broker is able to.
func (w *writes) finishMove(r *request, m move) answer {
	if w.agent.leadsToState(m.to) || w.agent.spellsState(m.to) {
		return answer(unix.EXDEV) // so that it is copied, and each symlink in it is judged
	}
	if w.agent.isSharedState(m.from) || w.agent.isSharedState(m.to) {
		return w.agent.finishMoveInState(r, m)
	}
	rules := w.rules()
	if !w.kernelRefuses(r, m) {
		return proceed
	}
	source, target := w.hostPath(m.from), w.hostPath(m.to)
	// The kernel would keep the file in the cache's private layer.
	if source == "" && m.from.Store == access.Cache && rules.Entry(m.to.Path) {
		return answer(unix.EXDEV)
	}
	if source == "" || target == "" {
		return proceed
	}
	if len(rules.Below(m.from.Path)) > 0 || len(rules.Below(m.to.Path)) > 0 || !r.mayActFor() {
		return proceed
	}
	outcome := w.moveOnHost(r, m, source, target)
	w.tier.rebind(m.from.Path)
	w.tier.rebind(m.to.Path)
	// The guard has not watched what a directory got elsewhere.
	entersHost := !m.from.WritesHost() && rules.ChangesHost(m.to.Path)
	if outcome == succeed && entersHost && paths.IsDir(target) {
		w.guard.Survey(false, target)
	}
	return outcome
}

func (w *writes) kernelRefuses(r *request, m move) bool {
	if w.rules().Entry(m.from.Path) || w.rules().Entry(m.to.Path) {
		return true
	}
	if w.agent.stopsMove(m) {
		return true
	}
	return m.from.Is(unix.S_IFDIR) && m.mayCopy(w.rules()) || w.tier.stopsMove(r, m)
}

// hostPath returns the host's path for a name that the command may change, or "".
func (w *writes) hostPath(p *place) string {
	if w.rules().Entry(p.Path) {
		return p.Path
	}
	return w.tier.hostPath(p)
}

// mayCopy reports whether a rename is done by [renameOrCopy]. No guard has
// watched a preview's layer, so nothing goes from there to the host in this way.
func (m move) mayCopy(rules *access.Rules) bool {
	if rules.ChangesHost(m.from.Path) || rules.ChangesHost(m.to.Path) {
		return false
	}
	return rules.Previewed(m.from.Path) || rules.Previewed(m.to.Path)
}

func (w *writes) moveOnHost(r *request, m move, source, target string) answer {
	return w.inHostDir(source, func(fromDir int, from string) error {
		toDir, err := w.view.OpenHostDir(paths.Parent(target))
		if err != nil {
			return err
		}
		defer unix.Close(toDir)
		to := filepath.Base(target)
		switch {
		case r.Action == notify.Link:
			err = unix.Linkat(fromDir, from, toDir, to, 0)
		case m.mayCopy(w.rules()):
			err = renameOrCopy(fromDir, from, toDir, to, uint(m.flags))
		default:
			err = unix.Renameat2(fromDir, from, toDir, to, uint(m.flags))
		}
		if err != nil {
			return err
		}
		// The command may have swapped the source since it was judged.
		if w.rules().Entry(m.to.Path) && paths.StampOf(w.view.HostName(target)).Is(unix.S_IFLNK) {
			_ = unix.Unlinkat(toDir, to, 0)
			return unix.EROFS
		}
		return nil
	})
}
