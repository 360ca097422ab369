package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// These ask the guard about calls that bring a nested repository's settings with them, which a path does not show.

// plantsInRepository is the part that the edit alone tells.
func (s *sandbox) plantsInRepository(e edit) bool {
	if e.makesDir {
		return false
	}
	return s.guard.ForbidsWriting(e.change, e.Path) || e.makesName() && s.guard.TurnsPointer(e.Path, e.special)
}

// refusePlanting is for a rename.
func (w *writes) refusePlanting(r *request, m move) answer {
	planted := w.plantedBy(m.from, m.to)
	if planted == "" && m.exchanges() {
		planted = w.plantedBy(m.to, m.from)
	}
	if planted == "" {
		return proceed
	}
	if err := m.predictRename(); err != nil {
		return unconfined(err)
	}
	return w.denyPlanting(r, planted)
}

func (w *writes) plantedBy(from, to *place) string {
	if !from.Is(unix.S_IFDIR) && !w.guard.NamesPointer(to.Path) {
		return ""
	}
	source := from.Path
	if !from.WritesHost() {
		source = w.hostPath(from)
	}
	if source == "" || w.rules().Previewed(from.Path) {
		return "" // it is on a file system of its own, so the program has to copy it
	}
	return w.guard.Plants(guard.Move{From: from.Path, To: to.Path, Source: source})
}

func (w *writes) denyPlanting(r *request, path string) answer {
	w.denier.deny(r, cordon.OpWrite, path, cordon.RuleProtected, access.Need{Op: cordon.OpWrite, Path: path})
	return answer(unix.EROFS)
}

// linksToHarm reports whether a call makes a .git symlink that git must not follow.
func (w *writes) linksToHarm(r *request, p *place) bool {
	if r.Action != notify.Symlink || p.Exists() || !w.guard.NamesPointer(p.Path) {
		return false
	}
	text, ok := r.Text(r.Args[0])
	return !ok || !w.guard.MayLink(p.Path, text)
}

// linkPointer makes a copy in place of a hard link, as the other name would let the command change the file unseen.
func (w *writes) linkPointer(r *request, from, to *place) answer {
	if err := predictLink(from, to); err != nil {
		return unconfined(err)
	}
	if from == nil || !from.Is(unix.S_IFREG) || !w.guard.Publishes(to.Path) {
		return w.denyPlanting(r, to.Path)
	}
	content, ok := w.drafts.read(from.Path)
	if !ok || !w.guard.MayPublish(to.Path, nil, content) {
		return w.denyPlanting(r, to.Path)
	}
	if !r.mayActFor() {
		return answer(unix.EINTR)
	}
	w.activity.begin(r)
	w.beforeChange(to)
	return answerFor(w.guard.Publish(to.Path, from.Stat.Mode&0o777|unix.S_IRUSR, content))
}
