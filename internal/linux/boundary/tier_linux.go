package boundary

import (
	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/linux/broker"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// A tier is the part of a boundary that depends on its namespaces. The methods are called in this order.
type tier interface {
	name() cordon.Tier
	spawn() (*initproc.Sandbox, error)
	// expectCaches is Expect of an [access.CacheMounter].
	expectCaches(workspace, home string, dirs []string) error
	// makePlan turns the rules into a plan. It also sets the scope, and notes the guarantees that it lacks.
	makePlan() (initproc.Plan, error)
	environment() ([]string, []initproc.CacheFallback)
	// openNetwork is called once the init process is ready.
	openNetwork() (*egress.Network, error)
	// configureBroker fills in the broker's own tier, its guard, and all else that depends on the namespaces.
	configureBroker(*broker.Config)
	// closeNetwork may be called twice.
	closeNetwork()
	// supervisorLost is called if the init process was killed.
	supervisorLost()
	// close is called in any case, once the init process has ended.
	close() error
}

func chooseTier(b *Boundary) tier {
	switch {
	case b.spec.Lasting != nil && b.spec.Lasting.Namespaces == nil:
		return &noNamespaces{Boundary: b, view: &broker.Landlock{Peers: &b.spec.Lasting.Peers}}
	case b.spec.Lasting != nil:
		return &sharedNamespaces{namespaces: namespaces{Boundary: b}, lasting: b.spec.Lasting}
	case b.spec.NoNamespaces:
		return &noNamespaces{Boundary: b, view: &broker.Landlock{OwnProcesses: b.spec.HideProcesses}}
	}
	return &namespaces{Boundary: b}
}
