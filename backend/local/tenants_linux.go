package local

import (
	"context"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
	"github.com/cordon-run/cordon/internal/linux/boundary"
)

func (b tenantBackend) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	return b.PrepareLayered(ctx, cmd, policy, nil)
}

// PrepareLayered decides for each run, from the boundary that was built for it. A host can lose
// its namespaces at any time: a tenant only has to use up the account's quota of them.
func (b tenantBackend) PrepareLayered(
	ctx context.Context, cmd cordon.Command, policy cordon.Policy, layers []mounts.Step,
) (cordon.Prepared, error) {
	spec := b.specFor(cmd, policy)
	spec.Layers = layers
	if policy.Sandbox != "" { // a tenant's lasting sandbox has namespaces, or does not start
		return b.prepare(ctx, spec)
	}
	if !spec.NoNamespaces {
		prepared, err := b.prepare(ctx, spec)
		if err != nil || hasPrivateTemp(prepared) {
			return prepared, err
		}
		_ = prepared.Close() // nothing has run in it
	}
	spec.NoNamespaces = true
	spec.Command, spec.Policy = withoutSharedMemory(withoutHostTemp(cmd, policy))
	return b.prepare(ctx, spec)
}

// hasPrivateTemp is false for any boundary that it does not know.
func hasPrivateTemp(prepared cordon.Prepared) bool {
	r, ok := prepared.(*run)
	if !ok {
		return false
	}
	built, ok := r.inside.(*boundary.Boundary)
	return ok && !built.Lacks(cordon.GuaranteePrivateTemp)
}

// withoutSharedMemory closes the host's /dev/shm. No copy may stand in below a closed directory, so each
// gets a name below /usr. The command never sees that: without mounts it is given the copy's source.
func withoutSharedMemory(cmd cordon.Command, policy cordon.Policy) (cordon.Command, cordon.Policy) {
	const sharedMemory = "/dev/shm"
	moves := filetree.Moves{}
	policy.Files.Hide = slices.Concat(policy.Files.Hide, []string{sharedMemory})
	policy.Files.Copies = slices.Clone(policy.Files.Copies)
	for i, standIn := range policy.Files.Copies {
		if strings.HasPrefix(standIn.Path, sharedMemory+"/") {
			moves[standIn.Path] = "/usr/.cordon" + standIn.Path
			policy.Files.Copies[i].Path = moves[standIn.Path]
		}
	}
	cmd.Dir = moves.Path(cmd.Dir)
	cmd.Args = bytejson.Rewrite(cmd.Args, moves.Path)
	cmd.Env = bytejson.Rewrite(cmd.Env, func(entry string) string {
		name, value, _ := strings.Cut(entry, "=")
		return name + "=" + moves.Path(value)
	})
	return cmd, policy
}
