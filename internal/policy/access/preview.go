package access

import (
	"path/filepath"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// CompileForMounts is [Compile] for a Linux sandbox. layers is empty except in a preview, which keeps the changes
// below them apart. Git's config files are open there, and are judged when the run has ended.
func CompileForMounts(policy cordon.Policy, env, layers []string, mounter CacheMounter) (*Rules, error) {
	c := new(compiler)
	return c.compile(policy, env, mounter, func() { c.preview(layers) })
}

func (c *compiler) preview(layers []string) {
	r := c.rules
	r.layers = layers
	if len(layers) == 0 {
		return
	}
	if !r.Previewed(r.Workspace) || r.Repo != nil && !r.Previewed(r.Repo.Common) {
		c.err = cordon.GatePolicy.Refuse("run the command again",
			"the workspace or its repository moved while the preview was made")
	}
	for path, m := range c.marks {
		if m == markObeyed && r.isPreviewedGitConfig(path) {
			delete(c.marks, path)
		}
	}
}

func (r *Rules) isPreviewedGitConfig(path string) bool {
	if r.Repo == nil || !paths.Within(path, r.Repo.Common) {
		return false
	}
	return r.Previewed(path) && gitrepo.IsConfig(filepath.Base(path))
}

// Previewed reports whether the command finds a preview's layer at path, in place of the host's file.
func (r *Rules) Previewed(path string) bool { return paths.WithinAny(path, r.layers) }

// ChangesHost reports whether the command can change the host's own file at path.
func (r *Rules) ChangesHost(path string) bool { return r.At(path).WritesHost() && !r.Previewed(path) }
