package broker

import (
	"errors"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/cachemirror"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// mirrors prepares the caches of a sandbox without namespaces for each change. For a cache that
// a tool uses by the host's path, it also makes the calls, and only ever inside the mirror.
type mirrors struct {
	*sandbox
	*cachemirror.Mirrors
	denier *denier
}

func newMirrors(s *sandbox, d *denier, planned *cachemirror.Mirrors) *mirrors {
	if planned == nil {
		return nil
	}
	s.mirrored, s.diverted = planned, planned.InPlace()
	return &mirrors{sandbox: s, Mirrors: planned, denier: d}
}

// reservedFor returns the host's place if p is a mirror's symlink to a name that is never copied up, and otherwise p.
// It is for the calls that would replace the symlink, or fail at it.
func (s *sandbox) reservedFor(r *request, p *place) *place {
	if s.mirrored == nil || !p.Is(unix.S_IFLNK) || !s.mirrored.Holds(p.Path) {
		return p
	}
	host := s.resolve(r, p.Path, true)
	if host == nil || !s.mirrored.Reserves(s.rules(), host.Path) {
		return p
	}
	return host
}

// A mirrorPath is one of a call's paths.
type mirrorPath struct {
	// path is "" unless it is in a mirror, or diverted to one.
	path     string
	diverted bool
}

func (m *mirrors) intercept(r *request) (outcome answer, handled bool) {
	switch r.Action {
	case notify.Probe, notify.Access:
		if r.Number == unix.SYS_CHDIR {
			m.enter(r, cachemirror.Directory) // or all that follows would start from the host's
		}
		return m.read(r, r.Follows())
	case notify.Open, notify.OpenHow, notify.Creat:
		return m.open(r)
	case notify.Mkdir:
		return m.change(r, cachemirror.Directory)
	case notify.Unlink, notify.Rmdir:
		if r.RemovesDirectory() {
			return m.change(r, cachemirror.Directory)
		}
		return m.change(r, cachemirror.Name)
	case notify.Mknod, notify.Symlink:
		return m.change(r, cachemirror.Name)
	case notify.Rename, notify.Link:
		return m.move(r)
	case notify.Times:
		// Tools touch each entry that they use, which is not worth a copy.
		if m.find(r, r.Path()).path != "" && m.isHosts(m.locate(r, true)) {
			return succeed, true
		}
	default:
	}
	if r.ChangesFile() {
		return m.change(r, cachemirror.Content)
	}
	return proceed, false
}

// find goes by the path's spelling, since its symlinks are what has to be replaced.
func (m *mirrors) find(r *request, arg notify.PathArg) mirrorPath {
	if arg.Address == 0 {
		return mirrorPath{}
	}
	name, ok := r.Text(arg.Address)
	if !ok || name == "" {
		return mirrorPath{}
	}
	if name[0] != '/' {
		name = r.PathOf(arg.Dir) + "/" + name
	}
	name = filepath.Clean(name)
	if m.Holds(name) {
		return mirrorPath{path: name}
	}
	private := m.Divert(m.rules(), name)
	return mirrorPath{path: private, diverted: private != ""}
}

func (m *mirrors) isHosts(p *place) bool { return p != nil && p.Exists() && m.Shows(m.rules(), p.Path) }

// own returns the place of a path if it is the mirror's own, and otherwise nil.
func (m *mirrors) own(r *request, path string, follow bool) *place {
	p := m.resolve(r, path, follow)
	if p == nil || !p.Write || !m.Holds(p.Path) {
		return nil
	}
	return p
}

func (m *mirrors) open(r *request) (answer, bool) {
	how, ok := r.Opening()
	if !ok {
		return proceed, false
	}
	r.how = how
	switch {
	case how.Has(unix.O_CREAT | unix.O_EXCL):
		return m.change(r, cachemirror.Name)
	case how.Has(unix.O_TRUNC):
		return m.change(r, cachemirror.Emptied)
	case how.Flags&notify.WriteFlags != 0:
		return m.change(r, cachemirror.Content)
	case how.Has(unix.O_NOFOLLOW):
		// It would fail at the mirror's symlink. That is also how rm enters a directory.
		m.enter(r, cachemirror.Content)
	}
	return m.read(r, !how.Has(unix.O_NOFOLLOW))
}

// enter copies up for a call that changes nothing itself.
func (m *mirrors) enter(r *request, depth cachemirror.Depth) {
	at := m.find(r, r.Path())
	if at.path != "" && !at.diverted {
		m.CopyUp(m.rules(), at.path, depth)
	}
}

// read answers from the mirror if that has its own file, and otherwise leaves the call to the host's.
func (m *mirrors) read(r *request, follow bool) (answer, bool) {
	if len(m.diverted) == 0 {
		return proceed, false
	}
	at := m.find(r, r.Path())
	if !at.diverted {
		return proceed, false
	}
	if m.lacks(at.path) {
		return answer(unix.ENOENT), true
	}
	p := m.own(r, at.path, follow)
	if p == nil || !p.Exists() {
		return proceed, false
	}
	if p.Is(unix.S_IFLNK) && m.isHosts(m.resolve(r, p.Path, true)) {
		return proceed, false
	}
	switch {
	case needsRealPath(r, p):
		return m.denyRealPath(r, p), true
	case r.IsStat():
		return m.stat(r, p), true
	case r.Action == notify.Access:
		return answerFor(permitted(p.Path, uint32(r.Value()))), true
	case wantsOtherType(r, p):
		return answer(unix.ENOTDIR), true
	}
	return m.perform(r, p)
}

// needsRealPath reports whether a call would work on the mirror's own file, but is one that the broker cannot make.
func needsRealPath(r *request, p *place) bool {
	if r.Number == unix.SYS_CHDIR {
		return p.Is(unix.S_IFDIR)
	}
	executes := r.Number == unix.SYS_EXECVE || r.Number == unix.SYS_EXECVEAT
	return executes && p.Is(unix.S_IFREG) && permitted(p.Path, unix.X_OK) == nil
}

// denyRealPath offers the host's store, where the file would then be.
func (m *mirrors) denyRealPath(r *request, p *place) answer {
	host, store := m.OnHost(p.Path)
	if host == "" || p.Is(unix.S_IFDIR) && paths.IsDir(host) {
		return proceed // what the command does from there is diverted too
	}
	m.denier.deny(r, cordon.OpWrite, host, cordon.RuleOutside, access.Need{Op: cordon.OpWrite, Path: store})
	return answer(unix.EACCES)
}

// lacks reports whether a name is missing from a directory that was copied up. The host may still have what was removed.
func (m *mirrors) lacks(path string) bool {
	fd, err := m.view.Open(path, unix.O_NOFOLLOW)
	if err == nil {
		_ = unix.Close(fd)
	}
	return errors.Is(err, unix.ENOENT)
}

func (m *mirrors) stat(r *request, p *place) answer {
	fd, err := m.view.Open(p.Path, unix.O_NOFOLLOW)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(fd)
	return answerFor(r.ReturnStat(fd, r.waiting))
}

func (m *mirrors) change(r *request, depth cachemirror.Depth) (answer, bool) {
	at := m.find(r, r.Path())
	if at.path == "" {
		return proceed, false
	}
	m.CopyUp(m.rules(), at.path, depth)
	if !at.diverted {
		return proceed, false
	}
	if paths.Absent(paths.Parent(at.path)) {
		return answer(unix.ENOENT), true
	}
	p := m.own(r, at.path, depth >= cachemirror.Emptied && r.Follows())
	if p == nil {
		return proceed, false
	}
	return m.perform(r, p)
}

func (m *mirrors) perform(r *request, p *place) (answer, bool) {
	dir, err := paths.OpenDir(paths.Parent(p.Path))
	if err != nil {
		return answerFor(err), true
	}
	defer unix.Close(dir)
	if !r.mayActFor() {
		return proceed, false
	}
	outcome := performAt(r, p, dir, filepath.Base(p.Path))
	return outcome, outcome != proceed
}

// move treats the mirrors as a file system of their own where it has to, as an overlay is. Tools then copy.
func (m *mirrors) move(r *request) (answer, bool) {
	from, to := m.find(r, r.Path()), m.find(r, r.NewPath())
	if r.Action == notify.Link && to.path == "" && m.isHosts(m.locate(r, true)) {
		return answer(unix.EXDEV), true
	}
	if from.path != "" {
		m.CopyUp(m.rules(), from.path, cachemirror.Content)
	}
	if to.path != "" {
		m.CopyUp(m.rules(), to.path, cachemirror.Directory)
	}
	switch {
	case !from.diverted && !to.diverted:
		return proceed, false
	case from.path == "" && r.Action == notify.Link && isEmptyFile(m.locate(r, false)):
		return m.makeEmpty(r, to.path), true
	case from.path == "" || to.path == "":
		return answer(unix.EXDEV), true
	}
	source, target := m.own(r, from.path, false), m.own(r, to.path, false)
	if source == nil || target == nil || !r.mayActFor() {
		return answer(unix.ENOENT), true
	}
	return m.inHostDir(source.Path, func(fromDir int, fromName string) error {
		toDir, err := paths.OpenDir(paths.Parent(target.Path))
		if err != nil {
			return err
		}
		defer unix.Close(toDir)
		if r.Action == notify.Link {
			return unix.Linkat(fromDir, fromName, toDir, filepath.Base(target.Path), 0)
		}
		return unix.Renameat2(fromDir, fromName, toDir, filepath.Base(target.Path), uint(r.Flags()))
	}), true
}
