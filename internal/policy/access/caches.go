package access

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A CacheMounter gives the caches their private layers. It is called while the rules are being compiled.
type CacheMounter interface {
	// Provide makes an empty directory on the host for a cache that has to be at its own path.
	Provide(dir string)
	// CanLayer reports whether a directory can have a layer as a whole.
	CanLayer(workspace, dir string) bool
	// Expect is told, before the search for secrets, which directories are likely to be [Cache] nodes.
	// They are in the order of the nodes. An error ends the compilation.
	Expect(workspace, home string, dirs []string) error
}

// toolCaches marks the caches. It comes after what the policy lists. mounter may be nil.
func (c *compiler) toolCaches(env []string, top Verdict, mounter CacheMounter) {
	r := c.rules
	own := placer{home: r.Home, env: []string{"XDG_CACHE_HOME=" + r.Account.Getenv("XDG_CACHE_HOME")}}
	for _, cache := range c.findToolCaches(env) {
		// A request's environment must not have directories made wherever it likes.
		isCallers := cache.folder && cache.Dir == own.place("$XDG_CACHE_HOME")
		isSafe := c.resolveCache(&cache)
		isCallers = isCallers || !cache.Movable() && paths.Within(cache.Dir, r.Home)
		if cache.folder {
			r.cacheFolder = cache.Dir
		}
		if cache.folder && c.bindsIn(cache.Dir) {
			continue
		}
		if isSafe && isCallers && mounter != nil {
			c.provide(cache.Dir, top, mounter)
		}
		if isSafe && paths.IsDir(cache.Dir) {
			if cache.folder && mounter != nil && !mounter.CanLayer(r.Workspace, cache.Dir) {
				continue
			}
			c.markCache(cache)
		}
		r.Caches = append(r.Caches, cache)
	}
}

// resolveCache reports false if a command could have pointed the cache somewhere else.
func (c *compiler) resolveCache(cache *ToolCache) bool {
	r := c.rules
	dir, links, _ := c.resolver.Resolve(cache.Dir)
	planted := slices.ContainsFunc(links, func(link paths.Link) bool { return paths.Within(link.Path, r.Workspace) })
	if dir == "" || planted || r.aboveHome(dir) {
		return false
	}
	cache.Dir = dir
	return true
}

// bindsIn reports whether the policy opens something in dir that a layer over dir would cut off:
// a socket, or a name that is yet to be made on the host. The known caches in dir then have their own layers.
func (c *compiler) bindsIn(dir string) bool {
	inside := func(path string) bool { return path != dir && paths.Within(path, dir) }
	for path, m := range c.marks {
		if m&markWrite != 0 && inside(path) && paths.Absent(path) {
			return true
		}
	}
	return slices.ContainsFunc(c.rules.Sockets, func(path string) bool { return paths.Within(path, dir) })
}

// OpensIn reports whether the policy opens something in the cache folder, which tools would miss if it were moved.
func (r *Rules) OpensIn(cache ToolCache) bool {
	opened := func(n Node) bool {
		isUnlinked := n.byMode || !r.At(cache.Dir).ShowsHost()
		return n.Granted || r.marks[n.Path]&markRead != 0 && isUnlinked
	}
	return cache.folder && slices.ContainsFunc(r.Below(cache.Dir), opened)
}

func (c *compiler) provide(dir string, top Verdict, mounter CacheMounter) {
	v := c.verdictSoFar(dir, top)
	if v.Read && v.Rule == cordon.RuleOutside && paths.Absent(dir) {
		mounter.Provide(dir)
	}
}

func (c *compiler) markCache(cache ToolCache) {
	c.marks[cache.Dir] |= markCache
	for _, name := range cache.Keep {
		if kept := cache.Kept(name); paths.Within(kept, cache.Dir) {
			c.marks[kept] |= markProtect
		}
	}
}

// KeptFor is for a cache that is moved to the directory private. It returns the host's name for which
// a path stands if that is a setting, an installed program or a login, and otherwise "".
func (r *Rules) KeptFor(cache ToolCache, private, path string) string {
	if !paths.Within(path, paths.Parent(private)) {
		return ""
	}
	for _, name := range cache.Keep {
		if path == paths.Join(private, name) {
			return paths.Canonical(cache.Kept(name))
		}
	}
	if path == private || !paths.Within(path, private) {
		return ""
	}
	host := cache.Dir + path[len(private):]
	if r.marks[host]&(markHide|markFound) == markHide {
		return host
	}
	return ""
}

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
