package access

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// check refuses settled rules that cannot be enforced as they are written.
func (c *compiler) check() error {
	r := c.rules
	if v := r.At(r.Workspace); !v.Read {
		const hint = "work in another folder, or take it out of `hide` in your config or its cordon.toml"
		return cordon.GatePolicy.Refuse(hint, "the workspace %s is %s", r.Workspace, v.Rule)
	}
	// What is in such a directory cannot be covered, and a command could open it again.
	for _, dir := range c.resolver.Closed {
		if r.At(dir).WritesHost() && paths.Owned(dir) {
			return cordon.GatePolicy.Refuse("run: chmod u+rx "+dir,
				"%s cannot be searched, so the policy's rules for what is in it cannot be applied", dir)
		}
	}
	if r.Nodes[0].Write {
		return cordon.GatePolicy.Refuse("name the folders that the command needs",
			"the root folder cannot be made writable")
	}
	for path, source := range r.Copies {
		if !r.copyFits(path) || !paths.IsDir(source) {
			const hint = "a copy is of a folder, and stands in for one that is readable and does not hold the workspace"
			return cordon.GatePolicy.Refuse(hint, "%s cannot stand in for %s", source, path)
		}
	}
	for _, link := range c.followed {
		if c.planted(link) {
			return refusePlanted(link)
		}
	}
	for path, m := range c.marks {
		if m.opensInVain(r.At(path)) {
			return cordon.GatePolicy.Refuse("no policy opens Cordon's own state, settings or binary",
				"%s cannot be allowed", path)
		}
	}
	return nil
}

// copyFits reports whether a copy has taken effect at path, outside any other, and leaves the workspace uncovered.
func (r *Rules) copyFits(path string) bool {
	return r.At(path).copied && r.Root(path) == path && !paths.Within(r.Workspace, path)
}

// opensInVain reports whether the marks allow access that the verdict withholds.
func (m mark) opensInVain(v Verdict) bool {
	if m&markWrite != 0 && !v.Write {
		return true
	}
	return m&markRead != 0 && !v.Read
}

func refusePlanted(link paths.Link) error {
	return cordon.GatePolicy.Refuse("name the real path if that is what you mean to allow",
		"%s is a link to %s, and a command could have made it", link.Path, link.Target)
}

func refuseNewLink(path string) error {
	return cordon.GatePolicy.Refuse("run the command again to see what it needs now", "%s has become a link", path)
}
