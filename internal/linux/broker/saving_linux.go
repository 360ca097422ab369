package broker

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// saving tells the [undo.Saver] what each allowed call is about to do. It has no say in any call.
type saving struct {
	*sandbox
	// saver is nil if nothing is saved.
	saver   *undo.Saver
	unsaved []string
	// rename is the last one, until the saver knows whether it happened.
	rename *renaming
}

type renaming struct {
	move
	thread int32
	call   uint32
}

// SaveWith has another saver told from now on. It is for the function given to [Broker.Inspect].
func (b *Broker) SaveWith(saver *undo.Saver) { b.saving.use(saver) }

func (s *saving) use(saver *undo.Saver) {
	s.saver = saver
	if saver != nil {
		s.callers.OnRemoved = saver.Unshare
	}
}

// name has no Top for a place whose changes are not saved.
func (s *saving) name(p *place) undo.Name {
	rules := s.rules()
	name := undo.Name{Path: p.Path}
	if p.Write && !p.Unseen && !rules.Entry(p.Path) {
		name.Stat = &p.Stat
	}
	thrownAway := rules.Workspace != s.saver.Saving.Workspace && paths.Within(p.Path, rules.Workspace)
	isPrivate := p.Write && p.Store != access.Host || paths.WithinAny(p.Path, s.unsaved)
	root := rules.Root(p.Path)
	if isPrivate || thrownAway || rules.InSharedTemp(root) {
		return name
	}
	name.Top = p.Path
	if p.Write {
		name.Top = root
	}
	name.Secret = p.Exists() && rules.MayHoldSecret(p.Path)
	return name
}

// before is for a change to the host that the broker makes itself.
func (s *saving) before(p *place) {
	if s.saver == nil {
		return
	}
	if name := s.name(p); name.Top != "" {
		name.Stat = nil // it may have been judged long ago
		s.saver.Before(undo.Write, name)
	}
}

// edit is for an allowed edit. A rename's two come through [saving.move].
func (s *saving) edit(r *request, e edit) {
	isMove := r.Action == notify.Rename && r.source != nil
	if s.saver == nil || !e.Write || isMove {
		return
	}
	kind, changes := kindOf(r, e)
	if !changes {
		return
	}
	name := s.name(e.place)
	switch {
	case name.Top != "":
		s.saver.Before(kind, name)
	case kind == undo.Write && e.Is(unix.S_IFREG) && e.Stat.Nlink > 1:
		if onHost := s.tier.hostPath(e.place); onHost != "" && e.Store != access.Cache {
			s.saver.BeforeWriteElsewhere(onHost, &e.Stat)
		}
	}
	if r.Action != notify.Link || r.source == nil || !r.source.WritesHost() {
		return
	}
	if source := s.name(r.source); source.Top != "" && r.source.Is(unix.S_IFREG) {
		s.saver.Before(undo.Link, source)
	}
}

// kindOf returns false for an edit that will fail, or that changes nothing which an undo restores.
func kindOf(r *request, e edit) (kind undo.Kind, changes bool) {
	switch {
	case e.change == guard.Remove:
		return undo.Remove, e.Exists()
	case e.change == guard.Attributes:
		return undo.Chmod, e.Exists() && r.Action != notify.Times
	case e.change == guard.Modify:
		return undo.Write, e.Is(unix.S_IFREG) && !r.how.Has(unix.O_CREAT|unix.O_EXCL)
	case r.how.Has(unix.O_CREAT):
		return undo.Write, true // another may make the file first
	}
	return undo.Create, true
}

// move is for an allowed rename.
func (s *saving) move(r *request, m move) {
	if s.saver == nil || !m.from.Exists() {
		return
	}
	from, to := s.name(m.from), s.name(m.to)
	if !m.exchanges() {
		if s.saver.BeforeRename(from, to) {
			s.rename = &renaming{m, r.Thread, r.Number}
		}
		return
	}
	// Directories are never exchanged.
	for _, name := range []undo.Name{from, to} {
		if name.Top != "" {
			s.saver.Before(undo.Write, name)
		}
	}
}

// settle must come before a call is judged, as its paths mean something else once a directory has moved.
// thread is one whose last call has ended.
func (s *saving) settle(thread int32) {
	last := s.rename
	if last == nil {
		return
	}
	s.rename = nil
	const timeout, pause = 2 * time.Second, 50 * time.Microsecond
	for began := time.Now(); !s.saver.Settle(thread != last.thread); {
		if last.predictRename() != nil || notify.Thread(last.thread).HasLeft(last.call) {
			thread = last.thread
		} else if time.Since(began) > timeout {
			s.saver.MarkUnsaved("Cordon could not tell whether " + last.from.Path + " was renamed")
			thread = last.thread
		}
		_ = unix.Nanosleep(&unix.Timespec{Nsec: pause.Nanoseconds()}, nil)
	}
}

// settleEnded is for when the last rename is known to be over.
func (s *saving) settleEnded() {
	if s.rename != nil {
		s.settle(s.rename.thread)
	}
}

// undelivered is for a call that has not made the name that was judged. If nothing
// explains that, the command has changed the path meanwhile, and some other file with it.
func (s *saving) undelivered(thread int32, due receipt) {
	if s.saver == nil || due.path == "" || due.move.to == nil {
		return
	}
	if s.didSomethingElse(thread, due) {
		s.saver.MarkUnsaved("a call that was to make " + due.path + " did something else")
	}
}

func (s *saving) didSomethingElse(thread int32, due receipt) bool {
	to := due.move.to
	// A thread that is killed as it gets its answer, or at a gate, makes no call.
	if notify.Thread(thread).HasEnded() {
		return false
	}
	if due.mustCreate && to.WritesHost() {
		// Only someone outside can have taken the directory away.
		return !isFull(to.HostDir) && !paths.Absent(to.HostDir)
	}
	return due.mustCreate || s.name(to).Top != "" && s.shouldHaveWorked(due)
}

func (s *saving) shouldHaveWorked(due receipt) bool {
	m := due.move
	switch {
	case !m.to.WritesHost(), due.hasSlash, due.fileType != unix.S_IFREG && due.fileType != unix.S_IFDIR:
		return false
	case m.from == nil && due.effect&guard.MakesOther != 0:
		return false // a link to an open file, or a node
	case m.from == nil:
		return predictCreate(m.to) == nil && paths.Absent(m.to.Path) && !isFull(m.to.HostDir)
	case paths.StampOf(m.from.Path).Inode != due.inode, s.view.HasMountAt(m.from.Path), s.view.HasMountAt(m.to.Path):
		return false
	}
	isPlainRename := due.effect&guard.MovesDirectory != 0 && m.flags == 0
	return isPlainRename && m.from.Is(unix.S_IFREG) && m.predictRename() == nil
}

func isFull(dir string) bool {
	const ample = 1024
	var fs unix.Statfs_t
	return unix.Statfs(dir, &fs) == nil && fs.Bavail <= ample
}

// setAside is for a file that the guard has renamed.
func (s *saving) setAside(aside guard.Aside) {
	if s.saver == nil {
		return
	}
	if !s.saver.Knows(aside.Path) {
		s.saver.MarkUnsaved(aside.Path + " was changed unseen")
	}
	if aside.MovedTo != "" {
		s.saver.Appeared(undo.Name{Path: aside.MovedTo, Top: aside.MovedTo})
	}
}
