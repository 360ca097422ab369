package access

import (
	"maps"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
)

// sharedTemps are writable as they are where there are no mounts to put in their place.
var sharedTemps = []string{TempDir, "/dev/shm"}

// Unmounted returns the rules for a command that has the host's own view of the files.
// It has no tool caches, and each copy is at its Source. own lists further directories that are the run's alone.
func (r *Rules) Unmounted(own ...string) (*Rules, error) {
	unmounted := *r
	unmounted.Copies = map[string]string{}
	c := compiler{rules: &unmounted, marks: make(map[string]mark, len(r.marks)), followed: r.followed}
	for path, m := range r.marks {
		if m&markTemp != 0 {
			m |= markShared
		}
		c.marks[path] = m &^ (markCache | markTemp | markCopy)
	}
	// What only happens to lie in a temp directory is no temp file.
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
	return &unmounted, c.check()
}

// InSharedTemp reports whether a path is writable only as part of the host's temp directory.
func (r *Rules) InSharedTemp(path string) bool {
	m := r.marks[r.Root(path)]
	return m&markShared != 0 && m&(markWorkspace|markWrite) == 0
}

// SpellsHidden reports whether a file system that ignores case would take path for one that cannot be read.
func (r *Rules) SpellsHidden(path string) bool {
	parts := strings.Split(path, "/")
	return slices.ContainsFunc(r.Nodes, func(n Node) bool {
		same := strings.Join(parts[:min(len(parts), strings.Count(n.Path, "/")+1)], "/")
		return !n.Read && same != n.Path && strings.EqualFold(same, n.Path)
	})
}
