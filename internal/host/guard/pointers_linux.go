package guard

import (
	"errors"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// A pointer is a .git file, a .git symlink or a commondir file, each of which sends git to another directory.
// It is judged before it has its name. For the rest of the run, so is whatever would change where it leads.
type pointer struct {
	path, text string
	isSymlink  bool
	// target is where the text leads, if there is no symlink on the way.
	target string
}

func newPointer(path, text string, isSymlink bool) pointer {
	p := pointer{path: path, text: text, isSymlink: isSymlink, target: filepath.Clean(text)}
	if !paths.IsAbs(text) {
		p.target = filepath.Join(paths.Parent(path), text)
	}
	return p
}

// pointerIn is false for content that git does not follow, such as an empty .git.
func pointerIn(path string, content []byte) (p pointer, follows bool) {
	text, hasPrefix := strings.CutPrefix(string(content), "gitdir: ")
	if !gitrepo.IsDotGit(path) {
		text, hasPrefix = string(content), true
	}
	return newPointer(path, strings.TrimRight(text, "\r\n"), false), hasPrefix
}

// pointerAt reads the file that is about to be at path from where it is now. It fails if that could still change.
func pointerAt(now, path string) (p pointer, follows, ok bool) {
	if text, err := os.Readlink(now); err == nil {
		return newPointer(path, text, true), true, gitrepo.IsDotGit(path)
	}
	content, ok := readSettled(now)
	p, follows = pointerIn(path, content)
	return p, follows, ok
}

func (p pointer) isCommonDir() bool { return !gitrepo.IsDotGit(p.path) }

// isGone is true once the command has removed the pointer.
func (p pointer) isGone() bool { return paths.Absent(p.path) || paths.IsDir(p.path) }

// isStraight reports whether no symlink can turn a pointer, given where its target is now.
func (p pointer) isStraight(now string) bool {
	const longest = 4000 // the sweep reads no more
	text := strings.TrimSuffix(strings.TrimPrefix(p.text, "./"), "/")
	if text != filepath.Clean(text) || len(text) > longest || gitrepo.Resolve("/", now) != now {
		return false
	}
	return !p.isSymlink || paths.Absent(now) || paths.IsDir(now) // a file would be a second pointer
}

// mayLead judges a pointer, given where its target is now.
func (g *Guard) mayLead(p pointer, now string) bool {
	switch {
	case !p.isStraight(now), g.changesUnjudged(p.target):
		return false
	case !p.isCommonDir():
		return !gitrepo.Strays(p.text) && g.mayPointTo(now)
	}
	return g.trusts(now) && (gitrepo.IsGitDir(now) || g.firstHarmful(now, p.target) == "")
}

// changesUnjudged reports whether the command could give a git directory there any settings.
func (g *Guard) changesUnjudged(dir string) bool {
	return g.rules.At(dir).Write && !g.covers(dir) && !g.rules.Previewed(dir)
}

// admit judges a new pointer, and keeps it in mind if it may be made.
func (g *Guard) admit(p pointer) bool {
	return g.mayLead(p, p.target) && g.keepPointer(p)
}

func (g *Guard) keepPointer(p pointer) bool {
	if _, known := g.pointers[p.path]; !known {
		g.watched += entrySize + len(p.path) + len(p.text) + len(p.target)
	}
	if g.watched >= maxWatched {
		return false
	}
	g.pointers[p.path] = p
	return true
}

// admitFile is [Guard.admit] for a file or symlink that is about to get a pointer's name.
func (g *Guard) admitFile(now, path string) bool {
	p, follows, ok := pointerAt(now, path)
	return ok && (!follows || g.admit(p))
}

// isCommonDir reports whether a commondir of this run leads to dir. Git then obeys it even if it has no HEAD.
func (g *Guard) isCommonDir(dir string) bool {
	for _, p := range g.pointers {
		if p.target == dir && p.isCommonDir() && !p.isGone() {
			return true
		}
	}
	return false
}

// TurnsPointer reports whether a new file or symlink at path would send a pointer of this run on to another place.
func (g *Guard) TurnsPointer(path string, mayBeSymlink bool) bool {
	for _, p := range g.pointers {
		divertsPath := mayBeSymlink && paths.Within(p.target, path)
		addsPointer := p.isSymlink && p.target == path
		isOnTheWay := divertsPath || addsPointer
		if isOnTheWay && !p.isGone() && g.guards(p.path) {
			return true
		}
	}
	return false
}

// NamesPointer reports whether git would follow a file at path, which must then be judged before it is there.
func (g *Guard) NamesPointer(path string) bool {
	switch gitrepo.RoleOf(filepath.Base(path)) {
	case gitrepo.RoleDotGit:
		return g.guards(path)
	case gitrepo.RoleCommonDir:
		return g.guards(path) && paths.Exists(paths.Parent(path)+"/HEAD")
	default:
		return false
	}
}

// MayLink reports whether a symlink with this text may be made where [Guard.NamesPointer].
func (g *Guard) MayLink(path, text string) bool {
	return gitrepo.IsDotGit(path) && text != "" && g.admit(newPointer(path, text, true))
}

// turnedPointer returns a pointer of this run that a directory's move would make lead to a place that is not safe.
func (g *Guard) turnedPointer(m Move) string {
	for _, p := range g.pointers {
		next := newPointer(rebase(p.path, m.From, m.To), p.text, p.isSymlink)
		if next.path == p.path && !paths.Within(next.target, m.To) {
			continue
		}
		if !p.isGone() && g.guards(next.path) && !g.mayLeadAfter(m, next) {
			return next.path
		}
	}
	return ""
}

func (g *Guard) mayLeadAfter(m Move, p pointer) bool {
	now := rebase(p.target, m.To, m.Source)
	if now != p.target && !g.covers(m.From) {
		return p.isStraight(now) && g.firstHarmful(now, p.target) == ""
	}
	return g.mayLead(p, now)
}

// movePointers keeps the old names too, in case the move fails.
func (g *Guard) movePointers(from, to string) (ok bool) {
	var moved []pointer
	for _, p := range g.pointers {
		if paths.Within(p.path, from) && !p.isGone() {
			moved = append(moved, newPointer(rebase(p.path, from, to), p.text, p.isSymlink))
		}
	}
	for _, p := range moved {
		if !g.keepPointer(p) {
			return false
		}
	}
	return true
}

// rebase returns where path is once from has become to.
func rebase(path, from, to string) string {
	if !paths.Within(path, from) {
		return path
	}
	return to + path[len(from):]
}

// readSettled fails for a file that can be changed without a call on its name.
func readSettled(path string) (content []byte, ok bool) {
	if hasWriters(path) {
		return nil, false
	}
	return readSoleName(path)
}

// hasWriters asks for a read lease, which the kernel refuses while a file is open or mapped for writing.
// A network file system refuses one for reasons of its own.
func hasWriters(path string) bool {
	file, err := paths.OpenNoLinks(path)
	if err != nil {
		return false
	}
	defer file.Close() // which ends the lease
	_, err = unix.FcntlInt(file.Fd(), unix.F_SETLEASE, unix.F_RDLCK)
	return errors.Is(err, unix.EAGAIN) && hasLocalTimes(paths.Parent(path))
}
