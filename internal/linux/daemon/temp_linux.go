package daemon

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/sharedtemp"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// shareTemp leaves /tmp private if the host's is not a directory that the user can write.
func (d *daemon) shareTemp() {
	if d.shared.Namespaces == nil || paths.Canonical(access.TempDir) != access.TempDir {
		return
	}
	own, err := d.shared.Dir.TempIn(access.TempDir)
	if err != nil {
		return
	}
	since := startOf(d.sandbox.Owner)
	if since.IsZero() {
		since = d.sandbox.Started
	}
	d.temp = sharedtemp.New(access.TempDir, own, since, sharedtemp.ClaimsIn(d.state, d.sandbox.Name))
}

// hostTempFor returns the places in the host's /tmp that a run may use.
// Without namespaces it has them all, so its policy hides some.
func (d *daemon) hostTempFor(request *buildRequest) cordon.Grant {
	policy := &request.Policy
	if d.sandbox.ShareTemp && d.shared.Namespaces == nil {
		needed := []string{policy.Workspace, account.Of(policy.Host).Home(), d.shared.Dir.Temp()}
		for _, closed := range sharedtemp.Closed(access.TempDir) {
			if !slices.ContainsFunc(needed, func(path string) bool { return paths.Within(path, closed) }) {
				policy.Files.Hide = append(policy.Files.Hide, paths.QuoteGlob(closed))
			}
		}
	}
	if d.temp == nil {
		return cordon.Grant{}
	}
	offer := d.temp.Offer(slices.Concat(request.Command.Args, request.Command.Exports), request.Host.Env)
	// A command that removes its own file and looks again has missed nothing of the host's.
	for _, path := range offer.Exported {
		policy.Ignore = append(policy.Ignore, cordon.Noise{Op: cordon.OpRead, Target: paths.QuoteGlob(path)})
	}
	return cordon.Grant{Read: offer.Read, Write: offer.Write}
}
