package local

import (
	"cmp"
	"context"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/hostcheck"
	"github.com/cordon-run/cordon/internal/host/supervise"
	"github.com/cordon-run/cordon/internal/linux/daemon"
)

var _ cordon.Resuming = (*backend)(nil)

func (b *backend) StartSandbox(ctx context.Context, s cordon.Sandbox) (cordon.Sandbox, error) {
	if err := cmp.Or(ctx.Err(), daemon.Validate(s)); err != nil {
		return cordon.Sandbox{}, err
	}
	if _, err := b.landlockABI(); err != nil {
		return cordon.Sandbox{}, err
	}
	isPersonal := s.Resumable || s.ShareTemp || s.ForwardPorts
	if b.forTenants && isPersonal {
		return cordon.Sandbox{}, cordon.GatePolicy.Refuse("leave out Resumable, ShareTemp and ForwardPorts",
			"a tenant's sandbox shares nothing with the host, and does not come back")
	}
	noNamespaces := b.sandboxLacksNamespaces()
	// Its runs would have the host's /tmp.
	if noNamespaces && b.forTenants {
		return cordon.Sandbox{}, cordon.GatePolicy.Refuse(hostcheck.NamespaceHint(),
			"a tenant's lasting sandbox needs user namespaces, and this host allows none; single runs work")
	}
	return daemon.Start(ctx, b.state, s, noNamespaces)
}

func (b *backend) sandboxLacksNamespaces() bool {
	abi, _ := b.landlockABI() // a host without Landlock refuses every run
	return b.knownToLackNamespaces() || b.lacksNamespaces(abi)
}

func (b *backend) FindSandbox(workspace, name string) (cordon.Sandbox, bool) {
	return daemon.Find(b.state, workspace, name)
}

func (b *backend) ResumableSandboxes() []cordon.Sandbox { return daemon.Resumables(b.state) }

func (b *backend) PublishPort(ctx context.Context, sandbox string, port cordon.Port) (cordon.Port, error) {
	return daemon.Publish(ctx, b.state, sandbox, port, b.sandboxLacksNamespaces)
}

func (b *backend) Sandboxes(ctx context.Context) ([]cordon.Sandbox, error) {
	return daemon.List(ctx, b.state)
}

func (b *backend) StopSandbox(ctx context.Context, name string) error {
	return daemon.Stop(ctx, b.state, name)
}

func (b *backend) Background(ctx context.Context, sandbox, run string) (cordon.Background, error) {
	return daemon.Background(ctx, b.state, sandbox, run)
}

func (b *backend) StopBackground(ctx context.Context, sandbox, run string) (cordon.Background, error) {
	return daemon.StopBackground(ctx, b.state, sandbox, run)
}

// leaveInBackground hands the processes that a command left running over to the daemon.
// If it does not, Close ends them.
func (r *run) leaveInBackground(life *supervise.Life) cordon.Left {
	remote, ok := r.inside.(*daemon.Remote)
	if !ok || life.Cut() {
		return cordon.LeftEnded
	}
	if err := remote.HandOver(r.streams.Outputs()); err != nil {
		return cordon.LeftEnded
	}
	return cordon.LeftRunning
}
