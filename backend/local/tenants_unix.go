//go:build linux || darwin

package local

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// withoutHostTemp closes the host's /tmp, and moves a HOME that was there to the workspace.
func withoutHostTemp(cmd cordon.Command, policy cordon.Policy) (cordon.Command, cordon.Policy) {
	policy.Files.Hide = slices.Concat(policy.Files.Hide, []string{access.TempDir})
	if environ.Get(cmd.Env, "HOME") == access.TempDir {
		cmd.Env = environ.Set(cmd.Env, "HOME", policy.Workspace)
	}
	return cmd, policy
}
