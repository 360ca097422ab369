package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// reads judges the calls that change nothing, and that the fast path has not settled. With namespaces the mounts
// hide what must be hidden, so this only names it, gives a clearer error, and opens masked files.
type reads struct {
	*sandbox
	denier  *denier
	masks   *masks
	tracked *hiddenTracked
	late    *lateFiles
}

// probe judges a call that needs a file to be there, and reads none of it.
// Many programs give up at that point and never try to open the file.
func (rd *reads) probe(r *request, follow bool) answer {
	p := rd.locate(r, follow)
	if p != nil && rd.tier.showDevice(r, p) {
		p = rd.locate(r, follow)
	}
	if p == nil || !p.Exists() {
		return proceed
	}
	if rd.masks.applyTo(p) {
		return rd.masks.probe(r, p)
	}
	if outcome, ok := rd.tracked.answer(r, p); ok {
		return outcome
	}
	if r.Number == unix.SYS_EXECVE || r.Number == unix.SYS_EXECVEAT {
		rd.tier.explainExec(r, p)
		rd.late.explainExec(r, p)
	}
	if rd.asksAboutBlockedWrite(r, p) {
		// The host's answer, so that the program tries the write and it can be named.
		err := permitted(p.HostFile, uint32(r.Value()))
		if err == nil && rd.denier.declinesWrite(r, p) {
			return answer(unix.EROFS)
		}
		return answerFor(err)
	}
	if rd.probeIsDenied(r, p) {
		return rd.denier.denyRead(r, p)
	}
	return rd.tier.finishProbe(r, p)
}

func (rd *reads) asksAboutBlockedWrite(r *request, p *place) bool {
	if r.Action != notify.Access || r.Value()&unix.W_OK == 0 {
		return false
	}
	if !p.ShowsHost() || p.Detour != "" {
		return false
	}
	return !p.Write || rd.tier.isStale(r, p, cordon.OpWrite)
}

func (rd *reads) probeIsDenied(r *request, p *place) bool {
	if p.Seen() {
		return false
	}
	if p.Detour != "" || !rd.view.Shows(p.Path) {
		return true
	}
	// What covers a hidden file can be examined, which is no denial yet.
	asksToUse := r.Action == notify.Access && r.Value() != unix.F_OK && p.Is(unix.S_IFREG)
	if !asksToUse && r.Number != unix.SYS_EXECVE {
		return false
	}
	return permitted(p.Path, uint32(r.Value())) == nil
}

func (rd *reads) open(r *request, p *place) answer {
	if rd.masks.applyTo(p) && !r.how.Has(unix.O_DIRECTORY) {
		return rd.masks.open(r, p)
	}
	if outcome, ok := rd.tracked.answer(r, p); ok {
		return outcome
	}
	if rd.late.has(r, p) && p.Exists() {
		return rd.late.open(r, p)
	}
	if outcome, ok := rd.tier.openToRead(r, p); ok {
		return outcome
	}
	if p.Seen() || failsForType(r, p) {
		return proceed
	}
	err := permitted(p.Path, unix.R_OK)
	if err != nil && p.Unseen {
		return answerFor(err)
	}
	return rd.denier.denyRead(r, p)
}

// failsForType reports whether an open for reading would fail with no sandbox, for what is or is not there.
func failsForType(r *request, p *place) bool {
	return !p.Exists() || p.Is(unix.S_IFLNK) || wantsOtherType(r, p)
}

func wantsOtherType(r *request, p *place) bool {
	return r.how.Has(unix.O_DIRECTORY) && !p.Is(unix.S_IFDIR)
}
