package local

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A tenantBackend never gives a run the host's temp directories.
type tenantBackend struct{ *backend }

// NewForTenants is [New] for a host that runs the commands of people who do not trust
// each other. A run that cannot have a /tmp of its own finds /tmp and /dev/shm closed,
// and has only $TMPDIR. On Linux it cannot read about other processes either.
func NewForTenants(stateDir string) cordon.Backend {
	return tenantBackend{&backend{state: paths.Canonical(stateDir), forTenants: true}}
}
