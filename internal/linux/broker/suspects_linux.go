package broker

import (
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// suspects follows the calls that can destroy a file and that proceed, as the [performer] cannot make them.
// It marks the run as not saved whole if one of them may have reached another file than the one that was saved.
type suspects struct {
	*sandbox
	// open is by thread.
	open map[int32]*suspect
}

// A suspect is a call that must change the files that were judged.
type suspect struct {
	call uint32
	// before has those by path.
	before map[string]paths.Stamp
	// mayBeRaced is set if its path can have come to mean another file. If not, the caller's own rights have stopped it.
	mayBeRaced bool
}

// add comes just before the call proceeds.
func (ss *suspects) add(r *request) {
	p := subject(r)
	switch {
	case r.mustCreate && p.WritesHost():
	case takesName(r) && isUntraceable(r):
		ss.mark(r, "it removed a file whose path Cordon could not follow")
	case hasRewrittenPath(r):
		ss.mark(r, "it changed a call's path while Cordon judged the call")
	case p != nil && ss.mustChange(r, p) && r.waiting():
		ss.follow(r, p)
	}
}

// isUntraceable is false for a path that the broker has lost in a private directory, where nothing is saved.
func isUntraceable(r *request) bool {
	if !r.nowhere {
		return false
	}
	return r.Lost != nil || r.InProc || r.PathOf(r.deadEnd.Dir) == ""
}

func (ss *suspects) follow(r *request, p *place) {
	s := &suspect{call: r.Number, before: map[string]paths.Stamp{}, mayBeRaced: r.Caller().HasSiblings()}
	for _, judged := range []*place{p, r.edited} {
		// Saving the file may have changed its times, and a call that was under way may have taken it away.
		now := ss.stamp(judged.Path)
		if now.Inode != judged.Stat.Ino {
			return
		}
		s.before[judged.Path] = now
	}
	ss.open[r.Thread] = s
}

// unchanged returns a path that the call has yet to change, or "".
func (ss *suspects) unchanged(s *suspect) string {
	for path, before := range s.before {
		if ss.stamp(path) == before {
			return path
		}
	}
	return ""
}

func (ss *suspects) mark(r *request, reason string) {
	// What was read of a thread that has been killed means nothing, and it makes no call.
	if r.waiting() {
		ss.saving.saver.MarkUnsaved(reason)
	}
}

// hasRewrittenPath looks a few times, which finds a thread that keeps changing a path. No honest program does.
func hasRewrittenPath(r *request) bool {
	const looks = 8
	judged := map[uint64]*place{r.Path().Address: subject(r)}
	if r.NewPath().Address != 0 {
		judged[r.NewPath().Address] = r.edited
	}
	delete(judged, 0)
	for address, p := range judged {
		first, _ := r.Text(address)
		if p != nil && p.Spelling != "" && p.Spelling != p.Path {
			first = p.Spelling
		}
		for range looks {
			if now, ok := r.TextAgain(address); ok && now != first {
				return true
			}
		}
	}
	return false
}

// mustChange reports whether a call leaves a trace on a file of the host, unless the caller's own rights stop it.
func (ss *suspects) mustChange(r *request, p *place) bool {
	if !p.WritesHost() || !p.Exists() || !r.edited.WritesHost() {
		return false
	}
	switch r.Action {
	case notify.Unlink, notify.Rmdir:
		return endsInName(p) && predictRemove(p, r.RemovesDirectory()) == nil && !ss.view.HasMountAt(p.Path)
	case notify.Rename:
		m := move{from: p, to: r.edited, flags: r.Flags()}
		if !endsInName(m.from) || !endsInName(m.to) || ss.tier.stopsMove(r, m) {
			return false
		}
		return m.predictRename() == nil && !ss.view.HasMountAt(p.Path) && !ss.view.HasMountAt(m.to.Path)
	case notify.Chmod:
		return !p.Is(unix.S_IFLNK) && hasPlainArguments(r) && predictFile(r, p) == nil
	case notify.Truncate:
		resizes := p.Is(unix.S_IFREG) && r.Args[1] < uint64(p.Stat.Size)
		return resizes && predictFile(r, p) == nil
	case notify.Open, notify.Creat:
		empties := p.Is(unix.S_IFREG) && p.Stat.Size > 0 && r.how.Has(unix.O_TRUNC)
		return empties && predictOpen(p, r.how) == nil
	default:
		return false
	}
}

func (ss *suspects) stamp(path string) paths.Stamp { return paths.StampOf(ss.view.HostName(path)) }

// noteNewWay comes before a call that makes a symlink or moves a directory, which can lead a path elsewhere.
func (ss *suspects) noteNewWay() {
	for thread, s := range ss.open {
		if ss.unchanged(s) == "" || notify.Thread(thread).HasLeft(s.call) {
			ss.conclude(thread)
		}
		s.mayBeRaced = true
	}
}

// forget comes before another change to path, after which a file there shows nothing.
func (ss *suspects) forget(path string) {
	for thread, s := range ss.open {
		_, isJudged := s.before[path]
		_, isInJudged := s.before[paths.Parent(path)]
		if isJudged || isInJudged {
			delete(ss.open, thread)
		}
	}
}

// conclude is for a thread whose last call has ended.
func (ss *suspects) conclude(thread int32) {
	s := ss.open[thread]
	if s == nil {
		return
	}
	delete(ss.open, thread)
	if !s.mayBeRaced || ss.saving.saver == nil {
		return
	}
	if path := ss.unchanged(s); path != "" {
		ss.saving.saver.MarkUnsaved("a call that was to change " + path + " did something else")
	}
}

// concludeAll is for when the last process is gone.
func (ss *suspects) concludeAll() {
	for thread := range ss.open {
		ss.conclude(thread)
	}
}
