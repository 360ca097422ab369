//go:build unix

package seatbelt

import (
	"maps"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A View is the rules as they apply with no mounts. Where Linux would show
// something else in the host's place, the host's files are closed.
type View struct {
	rules *access.Rules
	own   []string
	// places is sorted so that a directory comes before what is in it.
	places []place
	// lifted has what git obeys and the policy opens by name.
	lifted []string
}

// A place is a path at which access may change.
type place struct {
	path        string
	read, write bool
	// named is set where the policy closes the path, and does not just leave it out.
	named bool
}

// NewView adds the run's temp directory and the sources of its copies to the
// rules. written is the policy's Files.Write.
func NewView(rules *access.Rules, temp string, written []string) *View {
	v := &View{rules: rules, own: append(slices.Sorted(maps.Values(rules.Copies)), temp)}
	all := slices.Clone(v.own)
	for _, node := range rules.Nodes {
		all = append(all, node.Path)
	}
	slices.Sort(all)
	for _, path := range slices.Compact(all) {
		v.places = append(v.places, v.at(path))
	}
	for _, path := range written {
		path = paths.Canonical(paths.Expand(path, rules.Home, rules.Workspace))
		// A grant for a git directory that exists is not one for its hooks.
		newRepository := gitrepo.IsDotGit(path) && paths.Absent(path)
		if rules.Opened(path) && (gitrepo.Obeys(path) || newRepository) {
			v.lifted = append(v.lifted, path)
		}
	}
	return v
}

func (v *View) at(path string) place {
	switch {
	case paths.WithinAny(path, v.own):
		return place{path: path, read: true, write: true}
	case v.copied(path):
		return place{path: path, named: true}
	}
	verdict := v.rules.At(path)
	named := slices.Contains([]cordon.Rule{cordon.RuleHidden, cordon.RuleSealed, cordon.RuleProtected}, verdict.Rule)
	return place{path: path, read: verdict.ShowsHost(), write: verdict.WritesHost(), named: named}
}

func (v *View) copied(path string) bool { return v.rules.Copies[v.rules.Root(path)] != "" }

// Readable reports whether the command can read at a path with no symlinks in it.
func (v *View) Readable(path string) bool { return v.at(path).read }

func readable(p place) bool { return p.read }

func writable(p place) bool { return p.write }

// outermost returns the places strictly below dir for which open gives want, less those inside another of them.
func (v *View) outermost(dir string, open func(place) bool, want bool) (found []string) {
	for _, p := range v.places {
		below := p.path != dir && paths.Within(p.path, dir)
		if below && open(p) == want && !paths.WithinAny(p.path, found) {
			found = append(found, p.path)
		}
	}
	return found
}

// roots returns the open places whose directory is not open.
func (v *View) roots(open func(place) bool) (found []string) {
	for _, p := range v.places {
		if open(p) && (p.path == "/" || !open(v.at(paths.Parent(p.path)))) {
			found = append(found, p.path)
		}
	}
	return found
}

// pinned returns the names that can be neither made nor removed. A rule goes by
// path, so moving a directory to or from one would carry files past it.
func (v *View) pinned() []string {
	pinned := append(slices.Clone(v.own), v.rules.Workspace)
	for _, p := range v.places {
		if p.write || !p.named && !v.at(paths.Parent(p.path)).write {
			continue
		}
		for dir := paths.Parent(p.path); dir != "/"; dir = paths.Parent(dir) {
			pinned = append(pinned, dir)
		}
	}
	slices.Sort(pinned)
	return slices.Compact(pinned)
}
