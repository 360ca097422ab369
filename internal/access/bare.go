package access

import (
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/paths"
)

// sharedTemps are writable as they are where there are no mounts to put in their place.
var sharedTemps = []string{TempDir, "/dev/shm"}

// CompileBare is [Compile] for a command that has the host's own view of the files.
// It has no tool caches, and each copy is at its Source. own lists further folders that are the run's alone.
func CompileBare(policy cordon.Policy, env []string, own ...string) (*Rules, error) {
	// Whether a copy may stand in is the same with or without mounts.
	if _, err := Compile(policy, env); err != nil {
		return nil, err
	}
	for _, standIn := range policy.Files.Copies {
		own = append(slices.Clip(own), standIn.Source)
	}
	policy.Files.Copies = nil
	return compile(policy, env, func(c *compiler) {
		for path, m := range c.marks {
			if c.marks[path] = m &^ (markCache | markTemp); m&markTemp != 0 {
				c.marks[path] |= markShared
			}
		}
		// What only happens to lie in a temp folder is no temp file.
		apart := slices.Clone(c.rules.homes)
		if policy.Mode != cordon.ModeWorkspaceWrite {
			apart = append(apart, c.rules.Workspace)
		}
		for _, path := range apart {
			for _, temp := range sharedTemps {
				if rest, inside := strings.CutPrefix(path+"/", temp+"/"); inside {
					top, _, _ := strings.Cut(rest, "/")
					c.marks[strings.TrimSuffix(temp+"/"+top, "/")] |= markApart
				}
			}
		}
		for _, dir := range own {
			c.marks[dir] |= markOwn
		}
	})
}

// InSharedTemp reports whether a path is writable only as part of the host's temp folder.
func (r *Rules) InSharedTemp(path string) bool {
	m := r.marks[r.Root(path)]
	return m&markShared != 0 && m&(markWorkspace|markWrite) == 0
}

// maxSpread is how many names of one folder get a rule of their own.
const maxSpread = 4096

// Reach returns the trees and files that can be opened whole, for a mechanism
// that cannot deny inside what it allows. A folder with something closed below it
// is spread into its present entries. Protected names do not count as closed, and
// nor does what is not there yet in a writable place. /dev and /proc are left out.
func (r *Rules) Reach() (read, write []string) {
	var walk func(path string, readOpen, writeOpen bool)
	walk = func(path string, readOpen, writeOpen bool) {
		v, below := r.At(path), r.Below(path)
		closes := func(open func(Node) bool) bool {
			return slices.ContainsFunc(below, func(n Node) bool { return !open(n) && (!n.Outer.Write || !paths.Absent(n.Path)) })
		}
		wantsRead, wantsWrite := v.ShowsHost() && !readOpen, v.Write && !writeOpen
		if wantsRead && !closes(Node.ShowsHost) {
			read, readOpen, wantsRead = append(read, path), true, false
		}
		if wantsWrite && !closes(func(n Node) bool { return n.Write || n.Rule == RuleProtected }) {
			write, writeOpen, wantsWrite = append(write, path), true, false
		}
		for _, name := range next(path, below, wantsRead || wantsWrite) {
			walk(strings.TrimSuffix(path, "/")+"/"+name, readOpen, writeOpen)
		}
	}
	walk("/", false, false)
	return read, write
}

// next returns the names in dir that lead to nodes, and with all set its other entries too, but for links.
func next(dir string, below []Node, all bool) (names []string) {
	if len(below) == 0 {
		return nil
	}
	for _, node := range below {
		name, _, _ := strings.Cut(strings.TrimPrefix(node.Path[len(dir):], "/"), "/")
		names = append(names, name)
	}
	if folder, err := os.Open(dir + "/."); err == nil {
		defer folder.Close()
		if all {
			entries, _ := folder.ReadDir(maxSpread)
			for _, entry := range entries {
				if entry.Type() != os.ModeSymlink {
					names = append(names, entry.Name())
				}
			}
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// SpellsHidden reports whether a file system that ignores case would take path for one that cannot be read.
func (r *Rules) SpellsHidden(path string) bool {
	parts := strings.Split(path, "/")
	return slices.ContainsFunc(r.Nodes, func(n Node) bool {
		same := strings.Join(parts[:min(len(parts), strings.Count(n.Path, "/")+1)], "/")
		return !n.Read && same != n.Path && strings.EqualFold(same, n.Path)
	})
}
