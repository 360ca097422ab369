package access

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// WorkspaceAlias is where programs that were written for containers look for the workspace.
const WorkspaceAlias = "/workspace"

// alias gives a server's lasting sandbox a symlink there, unless something of the host is shown in that place.
func (c *compiler) alias(policy cordon.Policy) {
	r := c.rules
	if policy.Sandbox == "" || c.marks[r.Workspace]&markScratch == 0 || r.Nodes[0].Read {
		return
	}
	for _, node := range r.Nodes {
		if node.Read && paths.Within(node.Path, WorkspaceAlias) {
			return
		}
	}
	for _, link := range r.Links {
		if paths.Within(link.Path, WorkspaceAlias) {
			return
		}
	}
	r.Links = append(r.Links, paths.Link{Path: WorkspaceAlias, Target: r.Workspace})
	// A node of its own, so that the observer looks for it in the sandbox and not on the host.
	c.marks[WorkspaceAlias] |= markAlias
	r.settle(c.marks, r.top)
}
