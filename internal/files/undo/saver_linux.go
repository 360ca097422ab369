package undo

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// maxNames bounds the memory for one run.
const maxNames = 300_000

// A Saver saves what one run is about to change. It touches no file until the run does, and a failure
// never stops the run. It is for one goroutine at a time.
type Saver struct {
	Record
	Outcome
	names
	store store
	// home and repo are for finding out what git tracks.
	home string
	repo *gitrepo.Repo
	// indexes has the contents of those that were read, by their paths.
	indexes map[string][]byte
	// moving is the last move, until it is known whether it happened.
	moving *entry
	// stopped is set once nothing more is saved.
	stopped bool
	// reported is set once a result has counted changes, so that the directory is looked for whatever it ends with.
	reported bool
}

// NewSaver returns nil unless the command asks for one.
func NewSaver(cmd cordon.Command, policy cordon.Policy, rules *access.Rules) *Saver {
	if cmd.Saving.Dir == "" {
		return nil
	}
	s := &Saver{Record: newRecord(cmd, policy), home: account.Of(policy.Host).Home(), repo: rules.Repo}
	for _, node := range rules.Nodes {
		if node.Rule == cordon.RuleProtected {
			s.Protected = append(s.Protected, node.Path)
		}
	}
	s.store.record = &s.Record
	return s
}

// A Name is one that a call is about to change.
type Name struct {
	// Path is absolute, with no symlinks. Top is the writable place that it is in.
	Path, Top string
	// Stat is what it has now, or nil if that is not known.
	Stat *unix.Stat_t
	// Secret says that no diff may show the content.
	Secret bool
}

// A Kind says what a call does to a [Name].
type Kind uint8

// The kinds.
const (
	// Create makes the name, and fails if it is taken.
	Create Kind = iota
	// Write changes the content, and may make the name. It covers all the others, at the price of a copy.
	Write
	// Remove takes the name from its file, and may give it to another.
	Remove
	// Chmod may change the mode.
	Chmod
	// Link gives the file another name.
	Link
)

func (n Name) stat() stat {
	if n.Stat != nil {
		return statOf(n.Stat)
	}
	var now unix.Stat_t
	if unix.Lstat(n.Path, &now) != nil {
		return stat{}
	}
	return statOf(&now)
}

// Before must come before a change.
func (s *Saver) Before(kind Kind, name Name) {
	now := name.stat()
	if s.stopped || kind == Create && now.exists() {
		return
	}
	if kind == Write && now.kind() == filetree.Special {
		return // a pipe or a device keeps nothing
	}
	n := s.touch(name, now, false)
	switch {
	case n != nil:
		s.prepare(kind, n, name.Path, now)
	case kind == Write:
		s.writeElsewhere(name.Path, now)
	}
	// Git makes and removes a lock even where it changes nothing.
	isGitLock := strings.HasSuffix(name.Path, ".lock") && s.inGitDir(name.Path)
	if s.store.isOpen() || n != nil && !isGitLock {
		s.flush()
	}
}

func (s *Saver) inRepo(path string) bool { return s.repo != nil && paths.Within(path, s.repo.Common) }

func (s *Saver) inGitDir(path string) bool { return gitrepo.InDotGit(path) || s.inRepo(path) }

// prepare saves what a change to a name would lose.
func (s *Saver) prepare(kind Kind, n *node, path string, now stat) {
	if now.isDir() {
		s.store.forgetDir()
	}
	if !now.isFile() {
		return
	}
	var f *file
	switch {
	case n.holds != nil:
		f = n.holds.file
	case now.links > 1 && kind != Remove:
		f = s.shared[now.id()]
	}
	if f == nil {
		return
	}
	switch kind {
	case Link:
		s.share(f)
	case Chmod:
		s.alter(f, false)
	case Write:
		s.save(f, path, now, false)
		s.alter(f, true)
	case Remove:
		s.save(f, path, now, true)
	case Create:
	}
}

func (s *Saver) alter(f *file, writes bool) {
	if f.written || f.altered && !writes {
		return
	}
	f.altered, f.written = true, writes
	s.store.add(&entry{kind: logAltered, file: f.id, flags: flagIf(writes, flagWritten), before: f.stat})
}

func flagIf(set bool, flag uint64) uint64 {
	if set {
		return flag
	}
	return 0
}

// BeforeWriteElsewhere is for a file that is not saved for its own sake. It may be a hard link to one that is.
func (s *Saver) BeforeWriteElsewhere(hostPath string, now *unix.Stat_t) {
	if s.stopped {
		return
	}
	s.writeElsewhere(hostPath, statOf(now))
	if s.store.isOpen() {
		s.flush()
	}
}

func (s *Saver) writeElsewhere(path string, now stat) {
	if !now.isFile() || now.links < 2 {
		return
	}
	if s.shared[now.id()] == nil && madeAfter(path, s.Began) {
		return // compilers and package managers link what they have made
	}
	f := s.fileFor(now)
	f.writtenAt = path
	s.save(f, path, now, false)
	s.alter(f, true)
}

// madeAfter is false where the file system does not tell.
func madeAfter(path string, t time.Time) bool {
	var x unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, unix.STATX_BTIME, &x)
	if err != nil || x.Mask&unix.STATX_BTIME == 0 {
		return false
	}
	born := time.Unix(x.Btime.Sec, int64(x.Btime.Nsec))
	return born.After(t) && born.Before(time.Now()) // a file server's clock may be ahead
}

// touch returns the node of a name that is about to change, or nil if its changes are not saved.
// With moves, a rebuildable directory itself is no exception.
func (s *Saver) touch(name Name, now stat, moves bool) *node {
	if s.count >= maxNames && !s.hasRoomFor(name.Path, moves) {
		return nil
	}
	n, origin := s.inLastDir(name.Path, now), ""
	if n == nil {
		n, origin = s.descendTo(name, now, moves)
	}
	if n == nil {
		return nil
	}
	n.last = uint64(time.Now().UnixNano())
	n.first = cmp.Or(n.first, n.last)
	s.store.active.Store(n.last)
	s.noteHolding(n, name, origin, now)
	return n
}

// inLastDir is a quick descendTo for a file in [names.lastOwn]. It returns nil for any other name.
func (s *Saver) inLastDir(path string, now stat) *node {
	dir, base := splitPath(path)
	if dir != s.lastOwn.path || now.isDir() {
		return nil
	}
	if n := s.child(s.lastOwn.node, base); !n.skipped {
		return n
	}
	return nil
}

// descendTo returns a name's node and its path before the run, or nil if its directory is left out.
func (s *Saver) descendTo(name Name, now stat, moves bool) (*node, string) {
	s.lastOwn = ownDir{}
	skipped := ""
	var parent *node
	n, origin := s.descend(name.Path, func(n *node, path, origin string) bool {
		if len(path) < len(name.Path) {
			parent = n
		}
		isLast := len(path) == len(name.Path)
		if len(path) <= len(name.Top) || isLast && moves {
			return true
		}
		isDir := !isLast || now.isDir()
		if isDir && !n.judged && origin != "" {
			s.judgeDir(n, path, origin)
		}
		if n.skipped {
			skipped = path
		}
		return !n.skipped
	})
	if skipped != "" {
		s.leaveOut(display(skipped, s.Saving.Workspace))
		return nil, ""
	}
	if origin == "" && parent != nil {
		s.lastOwn = ownDir{paths.Parent(name.Path), parent}
	}
	return n, origin
}

// judgeDir decides, once, whether the changes in a directory are saved.
func (s *Saver) judgeDir(n *node, path, origin string) {
	isOwn := n.touched && n.holds == nil
	skips := !isOwn && s.isRebuildable(path, origin)
	if skips && paths.Absent(path) {
		return // npm and cargo try to make the deepest directory first
	}
	n.judged, n.skipped = true, skips
}

// hasRoomFor is for a run that has all the nodes that it may. What it makes in its own directories needs none.
func (s *Saver) hasRoomFor(path string, moves bool) bool {
	n, exact := s.find(path)
	switch {
	case exact || n.skipped:
		return true
	case n.touched && n.holds == nil && !moves:
		n.unlisted = true
	case n.touched && n.holds == nil && s.count < 2*maxNames:
		return true
	default:
		s.MarkUnsaved(fmt.Sprintf("it changed more than %d names", maxNames))
		s.stopped = true
	}
	return false
}

// noteHolding brings a node up to date with what its name is seen to have.
func (s *Saver) noteHolding(n *node, name Name, origin string, now stat) {
	switch {
	case !n.touched && origin == "":
		n.touched = true // and no log is needed to tell that it is the run's own
		return
	case !n.touched:
	case n.holds == nil:
		return
	case now.exists() && (n.holds.file.stat.isDir() || n.holds.file.stat.id() == now.id()):
		return
	case n.holds.file.stat.isFile() && !n.holds.file.content.wanted():
		origin = n.holds.path // somebody else has replaced it
	default:
		origin = ""
	}
	e := entry{kind: logName, path: name.Path, first: n.last, flags: flagIf(name.Secret, flagSecret)}
	if origin == "" || !now.exists() {
		s.hold(n, nil)
		s.store.add(&e)
		return
	}
	f := s.fileFor(now)
	s.hold(n, &original{path: origin, file: f, secret: name.Secret, at: n.last})
	e.other, e.file, e.before = origin, f.id, f.stat
	s.store.add(&e)
	if now.isLink() {
		s.save(f, name.Path, now, false)
	}
}

// Appeared is for a name that Cordon has made itself, and that was free.
func (s *Saver) Appeared(name Name) {
	name.Stat = &unix.Stat_t{}
	s.Before(Create, name)
}

// Knows reports whether the run was seen to change a name, or to bring the directory that it is in.
func (s *Saver) Knows(path string) bool {
	n, exact := s.find(path)
	if n.skipped {
		return true
	}
	return n.touched && (exact || n.unlisted)
}

// MarkUnsaved says why the run cannot be saved whole.
func (s *Saver) MarkUnsaved(reason string) {
	if s.Reason != "" {
		return
	}
	s.Reason = reason
	s.store.add(&entry{kind: logReason, other: reason})
	s.flush()
}

func (s *Saver) leaveOut(what string) {
	if len(s.LeftOut) < maxLeftOut && !slices.Contains(s.LeftOut, what) {
		s.LeftOut = append(s.LeftOut, what)
		s.store.add(&entry{kind: logLeftOut, other: what})
	}
}

// flush gives up the run's directory if the log cannot be written, as what it has would pass for all.
func (s *Saver) flush() {
	if err := s.store.flush(); err != nil {
		s.Reason, s.stopped = cmp.Or(s.Reason, unsaved(s.Saving, "its changes", err)), true
		s.store.drop()
	}
}
