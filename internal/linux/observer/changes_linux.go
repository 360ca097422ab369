package observer

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/fileview"
)

const (
	// maxChanged is how many changes a result lists.
	maxChanged = 1000
	// maxWatched bounds the memory, in bytes, for paths that may have changed.
	maxWatched = 8 << 20
)

// changes compares each file, as it was before the first call that could change
// it, with how the run left it. A file that came and went is not a change.
type changes struct {
	// before is by directory and then by path, as a command mostly stays in one directory for many calls.
	before    map[string]map[string]paths.Stamp
	size      int
	unwatched int
}

func (c *changes) watch(p *fileview.Place) {
	const overhead = 96
	dir := paths.Parent(p.Path)
	before := c.before[dir]
	if _, ok := before[p.Path]; ok {
		return
	}
	if c.size > maxWatched {
		c.unwatched++
		return
	}
	if c.before == nil {
		c.before = map[string]map[string]paths.Stamp{}
	}
	if before == nil {
		before = map[string]paths.Stamp{}
		c.before[dir] = before
	}
	if p.AsOnHost {
		before[p.Path] = paths.StampFrom(&p.Stat)
	} else {
		before[p.Path] = paths.StampOf(p.Path)
	}
	c.size += len(p.Path) + overhead
}

func (c *changes) report(workspace string) (changed []string, omitted int) {
	changed = c.changedPaths()
	for i, path := range changed {
		changed[i] = strings.TrimPrefix(path, workspace+"/")
		if path == workspace {
			changed[i] = "."
		}
	}
	// Git's own files last, so that the cap cuts those.
	rank := func(path string) int { return min(strings.Count("/"+path, "/.git/"), 1) }
	slices.SortFunc(changed, func(a, b string) int { return cmp.Or(rank(a)-rank(b), strings.Compare(a, b)) })
	kept := min(len(changed), maxChanged)
	return changed[:kept], len(changed) - kept + c.unwatched
}

// changedPaths leaves out a directory that came or went with something in it.
func (c *changes) changedPaths() []string {
	changed := []string{}
	implied, files := map[string]bool{}, map[string]bool{}
	for dir, stamps := range c.before {
		gone := paths.Absent(dir) // which spares a look at each name
		for path, before := range stamps {
			var now paths.Stamp
			if !gone {
				now = paths.StampOf(path)
			}
			if withoutContent(now) == withoutContent(before) {
				continue
			}
			changed = append(changed, path)
			implied[dir] = true
			files[path] = isFile(before) || isFile(now)
		}
	}
	return slices.DeleteFunc(changed, func(path string) bool { return implied[path] && !files[path] })
}

// withoutContent clears what the names in a directory do to its stamp.
func withoutContent(s paths.Stamp) paths.Stamp {
	if s.Is(unix.S_IFDIR) {
		s.Size, s.Modified, s.Changed = 0, 0, 0
	}
	return s
}

func isFile(s paths.Stamp) bool { return s != paths.Stamp{} && !s.Is(unix.S_IFDIR) }
