package gitobject

import (
	"io/fs"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

const (
	maxRefFile = 64 << 20
	maxEntries = 100_000
)

// A Ref is a name for a commit.
type Ref struct {
	// Name is as git gives it, and File is where it is stored.
	Name, File string
	ID         ID
}

// refPlaces are the names in a git directory in and below which [Refs] looks.
var refPlaces = []string{"HEAD", "packed-refs", "refs", "worktrees", "logs"}

// HoldsRefs reports whether a change at a path below a git directory can change its refs.
func HoldsRefs(relative string) bool {
	top, _, _ := strings.Cut(relative, "/")
	return slices.ContainsFunc(refPlaces, func(place string) bool { return strings.EqualFold(place, top) })
}

// Refs lists branches, tags, detached heads and stashes. It finds none in a reftable.
func Refs(gitDir string) []Ref {
	l := refList{dir: gitDir}
	l.addLoose("HEAD")
	l.walk("refs")
	worktrees, _ := readDir(gitDir + "/worktrees")
	for _, tree := range worktrees {
		l.addLoose("worktrees/" + tree.Name() + "/HEAD")
	}
	for line := range l.lines("packed-refs") {
		id, name, _ := strings.Cut(line, " ")
		l.add(name, "packed-refs", id)
	}
	// Only its log has the older stashes.
	for line := range l.lines("logs/refs/stash") {
		if fields := strings.SplitN(line, " ", 3); len(fields) == 3 {
			l.add("refs/stash", "logs/refs/stash", fields[1])
		}
	}
	return l.refs
}

type refList struct {
	dir     string
	refs    []Ref
	entries int
}

func (l *refList) add(name, file, id string) {
	if ID(id).Valid() {
		l.refs = append(l.refs, Ref{Name: name, File: l.dir + "/" + file, ID: ID(id)})
	}
}

func (l *refList) addLoose(name string) {
	l.add(name, name, strings.TrimSpace(l.read(name, 4096)))
}

func (l *refList) walk(dir string) {
	entries, _ := readDir(l.dir + "/" + dir)
	for _, entry := range entries {
		l.entries++
		switch {
		case l.entries > maxEntries:
			return
		case entry.IsDir():
			l.walk(dir + "/" + entry.Name())
		default:
			l.addLoose(dir + "/" + entry.Name())
		}
	}
}

func (l *refList) lines(name string) func(func(string) bool) {
	return strings.SplitSeq(l.read(name, maxRefFile), "\n")
}

func (l *refList) read(name string, limit int64) string {
	file, err := paths.OpenNoLinks(l.dir + "/" + name)
	if err != nil {
		return ""
	}
	defer file.Close()
	data, _ := paths.ReadRegular(file, limit)
	return string(data)
}

func readDir(path string) ([]fs.DirEntry, error) {
	dir, err := paths.OpenNoLinks(path)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(maxEntries)
}
