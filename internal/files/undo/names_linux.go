package undo

import (
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// A file is an inode from before the run.
type file struct {
	id   uint64
	stat stat
	// names counts its originals.
	names uint64
	// altered is set once the run may have changed it in place, and written if that may be its content.
	altered, written bool
	content          content
	// writtenAt is a name by which it was opened for writing, in a place that is not saved.
	writtenAt string
}

// An original is a name from before the run.
type original struct {
	path   string
	file   *file
	secret bool
	// at is when the run first changed it, in Unix nanoseconds.
	at uint64
}

// A node is a name as it is now. Only the names that the run changes have one, with the directories above them.
type node struct {
	children map[string]*node
	// holds is what a touched name has from before the run, as far as is known. It is nil for the run's own.
	holds   *original
	touched bool
	// first and last are when the run changed it.
	first, last uint64
	// unlisted is set for a directory of the run's own that has names without nodes.
	unlisted bool
	// skipped is set for a rebuildable directory, once it has been judged.
	judged, skipped bool
}

// names follows a run's changes, so that each path can be traced to the one that it had before the run.
// A call can fail after it is announced. So nothing here counts on one, except a move that has been seen to happen.
type names struct {
	root  node
	count int
	// originals are by their paths.
	originals map[string]*original
	files     []*file
	// shared has the files that have several names.
	shared map[inode]*file
	// lastOwn is where the last name was, if that is a directory of the run's own. Tools work through one at a time.
	lastOwn ownDir
}

type ownDir struct {
	path string
	node *node
}

func (t *names) child(parent *node, name string) *node {
	n := parent.children[name]
	if n != nil {
		return n
	}
	if parent.children == nil {
		parent.children = map[string]*node{}
	}
	n = &node{}
	parent.children[strings.Clone(name)] = n
	t.count++
	return n
}

// descend visits the nodes down to a path, until visit returns false. origin is the path that each
// had before the run, or "" inside a directory of the run's own. It returns the last node and its origin.
func (t *names) descend(path string, visit func(n *node, path, origin string) bool) (n *node, origin string) {
	n = &t.root
	// The path up to from was base before the run.
	base, from, own := "", 0, false
	for end := 0; end < len(path); {
		if n.touched {
			own = n.holds == nil
			if !own {
				base, from = n.holds.path, end
			}
		}
		name, _, _ := strings.Cut(path[end+1:], "/")
		end += 1 + len(name)
		n = t.child(n, name)
		switch {
		case own:
			origin = ""
		case base == path[:from]:
			origin = path[:end]
		default:
			origin = base + path[from:end]
		}
		if visit != nil && !visit(n, path[:end], origin) {
			break
		}
	}
	return n, origin
}

func (t *names) at(path string) *node {
	n, _ := t.descend(path, nil)
	return n
}

// find is at that makes no node. It returns the nearest that there is, and whether that is the path's own.
func (t *names) find(path string) (n *node, exact bool) {
	n = &t.root
	for name := range strings.SplitSeq(path[1:], "/") {
		if n.children[name] == nil {
			return n, false
		}
		n = n.children[name]
	}
	return n, true
}

// fileFor returns what is known of an inode by another name, or else notes it.
func (t *names) fileFor(s stat) *file {
	if f := t.shared[s.id()]; f != nil && s.isFile() {
		return f
	}
	f := &file{id: uint64(len(t.files) + 1), stat: s}
	t.files = append(t.files, f)
	if s.isFile() && s.links > 1 {
		t.share(f)
	}
	return f
}

func (t *names) share(f *file) {
	if t.shared == nil {
		t.shared = map[inode]*file{}
	}
	t.shared[f.stat.id()] = f
}

// hold says what a name has from before the run. o is nil for nothing.
func (t *names) hold(n *node, o *original) {
	// Somebody else has taken away a file that the run had only moved, or given another mode.
	if old := n.holds; old != nil && old.file.stat.isFile() && !old.file.content.wanted() {
		delete(t.originals, old.path)
	}
	n.touched, n.holds, t.lastOwn = true, o, ownDir{}
	if o != nil {
		t.addOriginal(o)
	}
}

func (t *names) addOriginal(o *original) {
	if t.originals == nil {
		t.originals = map[string]*original{}
	}
	t.originals[o.path] = o
	o.file.names++
}

// move is for a rename that has happened. from is "" for a directory that comes from where nothing is saved.
func (t *names) move(from, to string) {
	t.lastOwn = ownDir{}
	target := t.at(to)
	moved := node{touched: true, unlisted: true}
	if from != "" {
		source := t.at(from)
		moved = *source
		*source = node{touched: true, first: source.first, last: source.last}
	}
	moved.first, moved.last = target.first, target.last
	// A new name does not make a directory rebuildable, as `mv src build` would lose the sources.
	moved.judged, moved.skipped = true, false
	*target = moved
}

// holdsAny reports whether something from before the run is at or below a node.
func (n *node) holdsAny() bool {
	if n == nil {
		return false
	}
	for _, child := range n.children {
		if child.holdsAny() {
			return true
		}
	}
	return n.holds != nil
}

func splitPath(path string) (dir, name string) {
	return paths.Parent(path), path[strings.LastIndexByte(path, '/')+1:]
}
