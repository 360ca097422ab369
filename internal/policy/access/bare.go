package access

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// sharedTemps are writable as they are where there are no mounts to put in their place.
var sharedTemps = []string{TempDir, "/dev/shm"}

// CompileBare is [Compile] and then [Rules.Unmounted].
func CompileBare(policy cordon.Policy, env []string, own ...string) (*Rules, error) {
	rules, err := Compile(policy, env)
	if err != nil {
		return nil, err
	}
	return rules.Unmounted(own...)
}

// Unmounted returns the rules for a command that has the host's own view of the files.
// It has no tool caches, and each copy is at its Source. own lists further folders that are the run's alone.
func (r *Rules) Unmounted(own ...string) (*Rules, error) {
	bare := *r
	bare.Copies = map[string]string{}
	c := compiler{rules: &bare, marks: make(map[string]mark, len(r.marks)), followed: r.followed}
	for path, m := range r.marks {
		if m&markTemp != 0 {
			m |= markShared
		}
		c.marks[path] = m &^ (markCache | markTemp | markCopy)
	}
	// What only happens to lie in a temp folder is no temp file.
	apart := slices.Clone(r.homes)
	if r.marks[r.Workspace]&markWorkspace == 0 {
		apart = append(apart, r.Workspace)
	}
	for _, path := range apart {
		for _, temp := range sharedTemps {
			if rest, inside := strings.CutPrefix(path+"/", temp+"/"); inside {
				top, _, _ := strings.Cut(rest, "/")
				c.marks[strings.TrimSuffix(temp+"/"+top, "/")] |= markApart
			}
		}
	}
	for _, path := range ticketsIn(TempDir) {
		if r.At(path).Rule == cordon.RuleHostTemp {
			c.marks[path] |= markHide | markFound
		}
	}
	for _, dir := range slices.AppendSeq(slices.Clip(own), maps.Values(r.Copies)) {
		c.marks[dir] |= markOwn
	}
	c.resolver.Closed = slices.Clone(r.resolver.Closed)
	c.settle(r.top)
	c.setCeiling(r.askedCeiling)
	return &bare, c.check()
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
// is spread into its present entries. /dev and /proc are left out.
func (r *Rules) Reach() (read, write []string) {
	var walk func(path string, below []*Node, readOpen, writeOpen bool)
	walk = func(path string, below []*Node, readOpen, writeOpen bool) {
		v := r.At(path)
		wantsRead, wantsWrite := v.ShowsHost() && !readOpen, v.Write && !writeOpen
		if wantsRead && !slices.ContainsFunc(below, r.closesReads) {
			read, readOpen, wantsRead = append(read, path), true, false
		}
		if wantsWrite && !slices.ContainsFunc(below, r.closesWrites) {
			write, writeOpen, wantsWrite = append(write, path), true, false
		}
		if len(below) == 0 {
			return
		}
		dir := strings.TrimSuffix(path, "/") + "/"
		byName := groupByName(dir, below)
		names := slices.Collect(maps.Keys(byName))
		if wantsRead || wantsWrite {
			names = append(names, namesIn(path)...)
		}
		slices.Sort(names)
		for _, name := range slices.Compact(names) {
			walk(dir+name, byName[name], readOpen, writeOpen)
		}
	}
	var nodes []*Node
	for i := range r.Nodes[1:] {
		nodes = append(nodes, &r.Nodes[i+1])
	}
	walk("/", nodes, false, false)
	return read, write
}

func (r *Rules) closesReads(n *Node) bool { return !n.ShowsHost() && !r.leftToObserver(n) }

func (r *Rules) closesWrites(n *Node) bool {
	return !n.Write && n.Rule != cordon.RuleProtected && !r.leftToObserver(n)
}

// leftToObserver reports whether a closed name in a writable place must not spread that place,
// as nothing built there could then be run.
// That goes for one that is not there yet, and for the repository's own config.
func (r *Rules) leftToObserver(n *Node) bool {
	if !n.Outer.Write {
		return false
	}
	inGitFolder := r.Repo != nil && paths.Within(n.Path, r.Repo.Common)
	return inGitFolder && r.IsMasked(n.Path) || paths.Absent(n.Path)
}

// groupByName has a key for each name in dir that is or leads to a node, with the nodes below that name.
func groupByName(dir string, nodes []*Node) map[string][]*Node {
	byName := map[string][]*Node{}
	for _, node := range nodes {
		name, _, deeper := strings.Cut(node.Path[len(dir):], "/")
		below := byName[name]
		if deeper {
			below = append(below, node)
		}
		byName[name] = below
	}
	return byName
}

// namesIn returns the entries of dir, but for links.
func namesIn(dir string) (names []string) {
	folder, err := os.Open(dir + "/.")
	if err != nil {
		return nil
	}
	defer folder.Close()
	entries, _ := folder.ReadDir(maxSpread)
	for _, entry := range entries {
		if entry.Type() != os.ModeSymlink {
			names = append(names, entry.Name())
		}
	}
	return names
}

// SpellsHidden reports whether a file system that ignores case would take path for one that cannot be read.
func (r *Rules) SpellsHidden(path string) bool {
	parts := strings.Split(path, "/")
	return slices.ContainsFunc(r.Nodes, func(n Node) bool {
		same := strings.Join(parts[:min(len(parts), strings.Count(n.Path, "/")+1)], "/")
		return !n.Read && same != n.Path && strings.EqualFold(same, n.Path)
	})
}
