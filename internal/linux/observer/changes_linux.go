package observer

import (
	"cmp"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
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
	before    map[string]paths.Stamp
	size      int
	unwatched int
}

func (c *changes) touch(p *place) {
	const overhead = 96
	path := p.path
	if _, seen := c.before[path]; seen {
		return
	}
	if c.size > maxWatched {
		c.unwatched++
		return
	}
	if c.before == nil {
		c.before = map[string]paths.Stamp{}
	}
	if c.before[path] = paths.StampFrom(&p.stat); !p.asOnHost {
		c.before[path] = paths.StampOf(path)
	}
	c.size += len(path) + overhead
}

func isFile(s paths.Stamp) bool { return s != paths.Stamp{} && !s.Is(unix.S_IFDIR) }

func (c *changes) report(workspace string) (changed []string, omitted int) {
	changed = []string{}
	implied := map[string]bool{} // a folder that came or went with a file in it
	files := map[string]bool{}
	for path, before := range c.before {
		if before.Is(unix.S_IFDIR) {
			before.Size, before.Modified, before.Changed = 0, 0, 0
		}
		now := paths.StampOf(path)
		if now.Is(unix.S_IFDIR) {
			now.Size, now.Modified, now.Changed = 0, 0, 0
		}
		if now != before {
			changed = append(changed, path)
			implied[paths.Parent(path)], files[path] = true, isFile(before) || isFile(now)
		}
	}
	changed = slices.DeleteFunc(changed, func(path string) bool { return implied[path] && !files[path] })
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
