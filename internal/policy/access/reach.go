package access

import (
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// maxSpread is how many names of one directory get a rule of their own.
const maxSpread = 4096

// Reach returns the trees and files that can be opened whole, for a mechanism
// that cannot deny inside what it allows. A directory with something closed below it
// is spread into its present entries. /dev and /proc are left out.
func (r *Rules) Reach() (read, write []string) {
	links := r.LinksToHidden()
	closesReads := func(n *Node) bool { return r.closesReads(n) || !n.Outer.Write && slices.Contains(links, n.Path) }
	var walk func(path string, below []*Node, readOpen, writeOpen bool)
	walk = func(path string, below []*Node, readOpen, writeOpen bool) {
		if slices.Contains(links, path) {
			return
		}
		v := r.At(path)
		wantsRead, wantsWrite := v.ShowsHost() && !readOpen, v.Write && !writeOpen
		if wantsRead && !slices.ContainsFunc(below, closesReads) {
			read = append(read, path)
			readOpen, wantsRead = true, false
		}
		if wantsWrite && !slices.ContainsFunc(below, r.closesWrites) {
			write = append(write, path)
			writeOpen, wantsWrite = true, false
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
// That goes for one that is not there yet, and for a repository's masked config.
func (r *Rules) leftToObserver(n *Node) bool {
	if !n.Outer.Write {
		return false
	}
	return r.IsMasked(n.Path) && r.isRepoConfig(n.Path) || paths.Absent(n.Path)
}

func (r *Rules) isRepoConfig(path string) bool {
	return r.Repo != nil && paths.Within(path, r.Repo.Common) || gitrepo.IsConfigOfGitDir(path)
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

// namesIn returns the entries of dir, but for symlinks.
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
