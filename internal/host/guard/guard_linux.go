package guard

import (
	"maps"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Guard watches over one run. It is for one goroutine at a time.
type Guard struct {
	rules *access.Rules
	// names has the inode of each protected name, or zero if it is absent.
	names    map[string]uint64
	hidden   map[string]bool // of those, the ones that no tool obeys
	cover    func()
	armed    bool
	repos    map[string]*baseline
	pointers map[string]pointer
	watched  int
	aside    []Aside
	listings *listings
	// pasts is nil where mounts hold what exists.
	pasts   map[string]past
	armedAt int64
	// doubts have ended. running is nil unless calls are observed.
	doubts  []Doubt
	running func() []Doubt
}

// An Aside is a protected file that was found changed and was renamed.
type Aside struct{ Path, MovedTo string }

// New notes what exists before a run. cover renews the mounts over protected
// names in the running sandbox.
func New(rules *access.Rules, cover func()) *Guard {
	g := &Guard{names: map[string]uint64{}, hidden: map[string]bool{}, cover: cover, repos: map[string]*baseline{}}
	g.pointers = map[string]pointer{}
	g.Follow(rules)
	return g
}

// Follow changes the rules. A name that stays protected keeps its past.
func (g *Guard) Follow(rules *access.Rules) {
	before := g.names
	g.rules, g.names = rules, map[string]uint64{}
	for _, node := range rules.Nodes {
		if !node.Guarded() {
			continue
		}
		inode, known := before[node.Path]
		// One that has come since is adopted before the first change.
		if !known && (g.armed || !rules.FoundAbsent(node.Path)) {
			inode = paths.StampOf(node.Path).Inode
		}
		g.names[node.Path], g.hidden[node.Path] = inode, !node.Obeyed
	}
}

// Arm must come before the command changes a file of the host. Whatever
// happened to a protected name until then was the user's own doing.
func (g *Guard) Arm() {
	if g.armed {
		return
	}
	g.armed, g.armedAt = true, FileClock()
	g.adoptAll()
}

// adoptAll takes the protected names as they are now for the user's.
func (g *Guard) adoptAll() {
	for name := range g.names {
		g.adopt(name)
		g.remember(name)
	}
}

// adopt protects a name anew, since a mount goes with the file that it covered.
func (g *Guard) adopt(name string) {
	now := paths.StampOf(name).Inode
	if now == g.names[name] || now == 0 && !paths.Absent(name) {
		return
	}
	g.names[name] = now
	if now != 0 {
		g.cover()
	}
}

// Settle sweeps the protected names, once no change of the command is under way.
func (g *Guard) Settle() {
	g.sweepNames()
	g.armed = false
}

func (g *Guard) sweepNames() {
	if !g.armed {
		return
	}
	var unlocked modes
	defer unlocked.restore()
	for _, name := range slices.Sorted(maps.Keys(g.names)) {
		if g.needsSweep(name) {
			unlocked.open(g.rules, paths.Parent(name))
			g.sweepName(name)
		}
	}
}

func (g *Guard) needsSweep(name string) bool {
	heldByMount := g.names[name] != 0 && g.pasts == nil
	// Under another name a hidden file would be readable.
	return !heldByMount && !g.hidden[name] && !g.rules.Previewed(name)
}

func (g *Guard) sweepName(name string) {
	link := g.symlinkAbove(name)
	switch {
	case link != "":
		g.sweepNew(link)
	case g.names[name] != 0:
		g.sweepPast(name)
	case paths.Exists(name) && !g.sweepNew(name):
		g.adopt(name)
		if g.pasts != nil {
			g.pasts[name] = past{}
			g.sweepPast(name) // for files in the user's new directory
		}
	}
}

// sweepNew sets aside a name that has appeared, unless it came from outside.
func (g *Guard) sweepNew(path string) (moved bool) {
	if !g.mayHaveChanged(path, paths.Stamp{}, g.armedAt) {
		return false
	}
	g.setAside(path, nil)
	return true
}

// symlinkAbove finds a symlink on the way to a name. The policy's paths had none.
func (g *Guard) symlinkAbove(name string) (link string) {
	for dir := paths.Parent(name); g.rules.ChangesHost(paths.Parent(dir)) && dir != "/"; dir = paths.Parent(dir) {
		if paths.StampOf(dir).Is(unix.S_IFLNK) {
			link = dir
		}
	}
	return link
}

// Sweep sweeps everything. Changes may still be under way.
func (g *Guard) Sweep() {
	g.sweepNames()
	g.sweepRepos()
}

// Moved returns what was set aside since it was last called.
func (g *Guard) Moved() (aside []Aside) {
	aside, g.aside = g.aside, nil
	return aside
}

// Below lists the protected names below dir: all of them, or those that exist.
func (g *Guard) Below(dir string, all bool) []string {
	var below []string
	for name, inode := range g.names {
		if !all && inode == 0 {
			continue
		}
		if name != dir && paths.Within(name, dir) {
			below = append(below, name)
		}
	}
	slices.Sort(below)
	return below
}
