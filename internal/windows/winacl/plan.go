package winacl

import (
	"slices"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// An Entry allows or denies writing to a path and all below it.
type Entry struct {
	Path string `json:"path"`
	SID  SID    `json:"sid"`
	Deny bool   `json:"deny"`
	// Standing entries stay between runs, since making one visits every file below it.
	// The others have their run's own SID, and so mean nothing to any other run.
	Standing bool `json:"standing"`
}

// A Plan is one run's boundary.
type Plan struct {
	// Run is the run's own SID, and SIDs all that its token gets.
	Run  SID
	SIDs []SID
	// Entries has a directory's before those of what is in it.
	Entries []Entry
	// Held lists what must be kept from being moved or removed. A deny entry does not
	// stop that where the user may remove anything from the directory around it.
	Held []string
	// Watched lists the protected names that are not there to carry an entry.
	Watched []access.Node
	// Absent lists the writable places that are not there to carry one.
	Absent []string
}

// Draw plans the boundary for the nodes of a policy's rules and a temp directory.
func Draw(nodes []access.Node, state, temp string, run SID, exists func(path string) bool) Plan {
	p := Plan{Run: run, SIDs: []SID{run}}
	p.stand(state, temp)
	for _, n := range nodes {
		switch opens := n.WritesHost() && !n.Outer.WritesHost(); {
		case opens && !exists(n.Path):
			p.Absent = append(p.Absent, n.Path)
		case opens && !n.Granted:
			p.stand(state, n.Path) // the workspace, or its git directory
		case opens:
			p.Entries = append(p.Entries, Entry{Path: n.Path, SID: run})
		case n.Outer.WritesHost() && !n.WritesHost():
			p.guard(n, nodes, exists)
		}
	}
	return p
}

func (p *Plan) stand(state, path string) {
	sid := derive(state, path)
	p.SIDs = append(p.SIDs, sid)
	p.Entries = append(p.Entries, Entry{Path: path, SID: sid, Standing: true})
}

func (p *Plan) guard(n access.Node, nodes []access.Node, exists func(string) bool) {
	if exists(n.Path) {
		p.Entries = append(p.Entries, Entry{Path: n.Path, SID: p.Run, Deny: true})
	} else {
		p.Watched = append(p.Watched, n)
	}
	writable := func(path string) bool {
		return slices.ContainsFunc(nodes, func(outer access.Node) bool {
			return outer.WritesHost() && paths.Within(path, outer.Path)
		})
	}
	// Or a directory on the way could be swapped for another.
	for path := n.Path; path != "/" && writable(path); path = paths.Parent(path) {
		if exists(path) && !slices.Contains(p.Held, path) {
			p.Held = append(p.Held, path)
		}
	}
}
