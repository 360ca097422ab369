package undo

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"os"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// A found name is one that the run has changed or moved, as it is now.
type found struct {
	stat stat
	// target is a symlink's.
	target string
	// holds is what it has from before the run, or nil.
	holds       *original
	first, last uint64
	// unlisted is set for a rebuildable directory that the run made.
	unlisted bool
}

// A change is what became of one path. Either side is nil for a free name.
type change struct {
	path   string
	before *original
	after  *found
	// source is where the old content still is, if it was not saved.
	source string
}

// A survey looks at the names that a run has changed, and at all in the directories that it has moved.
type survey struct {
	*Saver
	before map[string]*original
	after  map[string]*found
	// sources has the present paths of the originals whose contents never needed saving.
	sources map[*original]string
	// unlisted has the rebuildable directories that the run made.
	unlisted []place
	// unchanged has the names that the run touched and left as they were.
	unchanged []change
	// last is set if the run has ended and its store is open.
	last bool
	// problem is a reason of this survey's own.
	problem string
	// dropped names what no undo brings back, besides [Outcome.LeftOut].
	dropped []string
}

// maxSurveyed bounds the names that a survey lists.
const maxSurveyed = 2 * maxNames

func (s *Saver) survey(last bool) (*survey, []change) {
	v := &survey{
		Saver:   s,
		before:  make(map[string]*original, len(s.originals)),
		after:   map[string]*found{},
		sources: map[*original]string{},
		last:    last,
	}
	for path, o := range s.originals {
		v.before[path] = o
	}
	s.indexes = nil // the run may have staged more
	root, err := paths.OpenDir("/")
	if err != nil {
		v.fail("/", err)
		return v, nil
	}
	defer unix.Close(root)
	for name, n := range s.root.children {
		v.visit(root, name, place{path: "/" + name, origin: "/" + name, node: n})
	}
	v.listReplacements()
	v.findOtherNames()
	return v, v.changes()
}

func (v *survey) fail(path string, err error) {
	v.problem = cmp.Or(v.problem, unsaved(v.Saving, path, err))
}

// A place is a name that a survey has come to.
type place struct {
	// origin is the path before the run, or "" for the run's own.
	path, origin string
	// node is nil for a name that the run did not touch, nor anything below it.
	node *node
	// lists says that names without nodes count, as their directory has moved or arrived.
	lists       bool
	first, last uint64
}

func (v *survey) visit(dir int, name string, at place) {
	n := at.node
	touched := n != nil && n.touched
	if touched {
		at.origin, at.first, at.last = "", n.first, n.last
		if n.holds != nil {
			at.origin = n.holds.path
		}
	}
	inPlace := at.origin == at.path
	if inPlace && (n == nil || n.skipped) {
		return
	}
	now, exists := v.lstat(dir, name, at.path)
	if !exists {
		return
	}
	f := &found{stat: now, first: at.first, last: at.last}
	switch {
	case touched:
		f.holds = n.holds
	case at.origin != "" && !inPlace:
		f.holds = v.addUntouched(at, now)
	}
	if touched || !inPlace {
		v.add(dir, name, at.path, f)
	}
	if !now.isDir() {
		return
	}
	if at.origin == "" && !n.holdsAny() && v.isRebuildable(at.path, at.path) {
		f.unlisted = true
		v.unlisted = append(v.unlisted, at)
		return
	}
	arrived := n != nil && n.unlisted
	hasMoved := at.origin != "" || arrived
	at.lists = !inPlace && (at.lists || hasMoved)
	v.enter(dir, name, at)
}

// listReplacements lists each new rebuildable directory that has taken the place of a saved one.
// An undo keeps the directory itself, and would leave the new files among the old.
func (v *survey) listReplacements() {
	for i := 0; i < len(v.unlisted); i++ {
		at := v.unlisted[i]
		if old := v.before[at.path]; old == nil || !old.file.stat.isDir() {
			continue
		}
		parent, name := splitPath(at.path)
		dir, err := paths.OpenDir(parent)
		if err != nil {
			v.fail(at.path, err)
			continue
		}
		v.after[at.path].unlisted, at.lists = false, true
		v.enter(dir, name, at)
		_ = unix.Close(dir)
	}
}

func (v *survey) lstat(dir int, name, path string) (now stat, exists bool) {
	var raw unix.Stat_t
	err := unix.Fstatat(dir, name, &raw, unix.AT_SYMLINK_NOFOLLOW)
	if err != nil && !errors.Is(err, unix.ENOENT) && !errors.Is(err, unix.ENAMETOOLONG) {
		v.fail(path, err)
	}
	return statOf(&raw), err == nil
}

// addUntouched notes what has only moved with its directory, or changed through another name.
func (v *survey) addUntouched(at place, now stat) *original {
	f := v.shared[now.id()]
	if f == nil || !now.isFile() {
		f = &file{stat: now}
	}
	o := &original{path: at.origin, file: f, at: at.first}
	v.before[o.path] = o
	return o
}

func (v *survey) add(dir int, name, path string, f *found) {
	v.after[path] = f
	if f.stat.isLink() {
		target := make([]byte, unix.PathMax)
		n, err := unix.Readlinkat(dir, name, target)
		if err != nil {
			v.fail(path, err)
		}
		f.target = string(target[:max(n, 0)])
	}
	if f.holds == nil || f.holds.file.stat.kind() != f.stat.kind() {
		return
	}
	old := f.holds.file
	stayed := old.content.flags == flagLinked && old.stat.id() == f.stat.id()
	// The call that would have removed it has failed. It must not keep a name in the store.
	if stayed && v.last {
		_ = unix.Unlinkat(v.store.dir, old.name(), 0)
		f.stat, _ = v.lstat(dir, name, path)
	}
	if stayed || !old.content.wanted() {
		v.sources[f.holds] = path
	}
}

func (v *survey) enter(parent int, name string, at place) {
	var children map[string]*node
	if at.node != nil {
		children = at.node.children
	}
	if len(children) == 0 && !at.lists {
		return
	}
	dir, err := unix.Openat(parent, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		v.fail(at.path, err)
		return
	}
	defer unix.Close(dir)
	defer regain(dir, unix.S_IFDIR, neededOf(at))()
	visit := func(name string) {
		inner := at
		inner.path, inner.origin, inner.node = at.path+"/"+name, "", children[name]
		if at.origin == at.path {
			inner.origin = inner.path
		} else if at.origin != "" {
			inner.origin = at.origin + "/" + name
		}
		v.visit(dir, name, inner)
	}
	for name := range children {
		visit(name)
	}
	if !at.lists {
		return
	}
	for _, name := range v.list(dir, at.path) {
		if children[name] == nil {
			visit(name)
		}
	}
}

func neededOf(at place) uint32 {
	if at.lists {
		return unix.S_IRUSR | unix.S_IXUSR
	}
	return unix.S_IXUSR
}

func (v *survey) list(dir int, path string) []string {
	if len(v.after) >= maxSurveyed {
		v.problem = cmp.Or(v.problem, fmt.Sprintf("it made or moved more than %d names", maxSurveyed))
		return nil
	}
	fd, err := unix.Openat(dir, ".", unix.O_RDONLY|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
	if err != nil {
		v.fail(path, err)
		return nil
	}
	file := os.NewFile(uintptr(fd), path)
	defer file.Close()
	names, err := file.Readdirnames(-1)
	if err != nil {
		v.fail(path, err)
	}
	return names
}

// changes pairs the two sides, and leaves out what is as it was.
func (v *survey) changes() (changes []change) {
	for path, o := range v.before {
		c := change{path: path, before: o, after: v.after[path], source: v.sources[o]}
		old := o.file
		needsContent := old.stat.isFile() || old.stat.isLink()
		if needsContent && c.source == "" && !old.content.wanted() {
			// The run left its content alone, and somebody else has taken it away.
			c.before = nil
			if c.after == nil || c.after.holds == o {
				continue
			}
		}
		if v.isUnchanged(c) {
			v.unchanged = append(v.unchanged, c)
			continue
		}
		if c.before != nil && c.source == "" && old.content.lost() {
			v.problem = cmp.Or(v.problem, old.content.why)
		}
		if c.before != nil && !needsContent && !old.stat.isDir() {
			v.dropped = append(v.dropped, display(path, v.Saving.Workspace)) // a pipe or a socket
		}
		changes = append(changes, c)
	}
	for path, f := range v.after {
		if v.before[path] == nil {
			changes = append(changes, change{path: path, after: f})
		}
	}
	slices.SortFunc(changes, func(a, b change) int { return cmp.Compare(a.path, b.path) })
	return changes
}

func (v *survey) isUnchanged(c change) bool {
	if c.before == nil || c.after == nil || c.before.file.stat.mode != c.after.stat.mode {
		return false
	}
	old, now := c.before.file, &c.after.stat
	switch {
	case !now.isFile() && !now.isLink(), c.source == c.path:
		return true
	case c.source != "", c.after.holds != nil && v.sources[c.after.holds] != "":
		return false // one side is known only by the other's path
	case now.isLink():
		target, err := v.store.read(old)
		return err == nil && string(target) == c.after.target
	case old.content.stat.size != now.size:
		return false
	}
	// Only a tmpfs lets a mapping change a file and leave its times.
	if old.content.stat == *now && (old.content.lost() || !isInMemory(c.path)) {
		return true
	}
	return now.size <= maxSmall && v.hasSameBytes(old, c.path, now)
}

func isInMemory(path string) bool {
	var fs unix.Statfs_t
	return unix.Statfs(paths.Parent(path), &fs) != nil || fs.Type == unix.TMPFS_MAGIC
}

func (v *survey) hasSameBytes(old *file, path string, now *stat) bool {
	was, err := v.store.read(old)
	if err != nil {
		return false
	}
	is, ok := v.store.readPresent(path, now)
	return ok && bytes.Equal(was, is)
}

// readPresent returns the content of a file that is still as now describes it. It is good until the next call.
func (st *store) readPresent(path string, now *stat) (data []byte, ok bool) {
	dir, name, err := st.inHostDir(path)
	if err != nil || now.mode&unix.S_IRUSR == 0 {
		return nil, false
	}
	fd, err := openToRead(dir, name, now)
	if err != nil {
		return nil, false
	}
	defer release(fd, now)
	data, err = st.readAll(fd, int(now.size))
	var raw unix.Stat_t
	return data, err == nil && unix.Fstat(fd, &raw) == nil && statOf(&raw) == *now
}
