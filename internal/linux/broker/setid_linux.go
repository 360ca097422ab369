package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// refuseSetID never lets the call proceed. It changes a directory itself, where the bits give no privilege.
func (w *writes) refuseSetID(r *request) answer {
	p := w.locate(r, !r.HasAT(unix.AT_SYMLINK_NOFOLLOW))
	if p == nil {
		return answer(unix.EPERM)
	}
	if r.Action == notify.Chmod && !p.Exists() {
		return answer(unix.ENOENT)
	}
	if r.Action != notify.Chmod || !p.Is(unix.S_IFDIR) {
		w.denier.deny(r, cordon.OpWrite, p.Path, cordon.RuleSetID)
		return answer(unix.EPERM)
	}
	e := edit{place: p, change: guard.Attributes}
	refusal := w.refuse(r, []edit{e}, func() error { return predictFile(r, p) })
	if refusal != proceed {
		return refusal
	}
	if !p.Write || !mayChmod(r.Caller(), p) {
		return answer(unix.EPERM)
	}
	dir, err := w.view.Open(p.Path, unix.O_DIRECTORY)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(dir)
	if err := w.allow(r, e); err != nil {
		return answerFor(err)
	}
	return answerFor(unix.Fchmodat(dir, ".", uint32(r.Value())&0o7777, 0))
}

func mayChmod(caller notify.Thread, p *place) bool {
	return caller.Capabilities()&(1<<unix.CAP_FOWNER) != 0 || caller.UID() == p.Stat.Uid
}
