package access

import (
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// ExpectCaches is told, before the search for secrets, which directories are likely to be [Cache] nodes.
// They are in the order of the nodes. An error ends the compilation.
type ExpectCaches func(workspace, home string, dirs []string) error

func (c *compiler) likelyCaches(top Verdict) (dirs []string) {
	for _, cache := range c.rules.Caches {
		if c.marks[cache.Dir]&markCache == 0 {
			continue
		}
		inside, outside := c.verdictSoFar(cache.Dir, top), c.verdictSoFar(paths.Parent(cache.Dir), top)
		if inside.Store == Cache && !inside.copied && inside != outside {
			dirs = append(dirs, cache.Dir)
		}
	}
	slices.Sort(dirs)
	return slices.Compact(dirs)
}

// verdictSoFar applies the marks on the way to a path.
func (c *compiler) verdictSoFar(path string, top Verdict) Verdict {
	outer := top
	if path != "/" {
		outer = c.verdictSoFar(paths.Parent(path), top)
	}
	return c.marks[path].apply(outer, top, path)
}
