package rpc

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
)

const maxSandboxName = 40

func startSandbox(c *call, in api.SandboxRequest) (api.Sandbox, error) {
	idle, idleErr := in.Idle.Duration("idle_seconds")
	lifetime, lifetimeErr := in.Lifetime.Duration("lifetime_seconds")
	_, r, loadErr := c.load()
	if err := cmp.Or(idleErr, lifetimeErr, loadErr, checkLocal(in.Workspace, false)); err != nil {
		return api.Sandbox{}, err
	}
	if in.Name == "" || len(in.Name) > maxSandboxName || in.Image != "" {
		return api.Sandbox{}, cordon.GateArguments.Refuse("give a name of up to 40 characters, and no image",
			"the sandbox %.80q cannot be started", in.Name)
	}
	started, err := r.StartSandbox(c.ctx, cordon.Sandbox{
		Name:      in.Name + c.server.suffix,
		Workspace: c.server.Hello.Workspace,
		Publish:   c.Options.Publish,
		Idle:      idle,
		Lifetime:  lifetime,
		Tied:      true,
	})
	return c.server.sandboxOf(started), err
}

func (s *server) sandboxOf(sandbox cordon.Sandbox) api.Sandbox {
	return api.Sandbox{
		Name:      strings.TrimSuffix(sandbox.Name, s.suffix),
		Workspace: sandbox.Workspace,
		Started:   sandbox.Started,
		Expires:   sandbox.Started.Add(sandbox.Lifetime),
		Runs:      append([]string{}, sandbox.Runs...),
		Publish:   sandbox.Publish,
	}
}

// sandboxes lists only this caller's.
func (s *server) sandboxes(ctx context.Context) ([]api.Sandbox, error) {
	all, err := s.Runner.Sandboxes(ctx)
	own := []api.Sandbox{}
	for _, sandbox := range all {
		if strings.HasSuffix(sandbox.Name, s.suffix) {
			own = append(own, s.sandboxOf(sandbox))
		}
	}
	return own, err
}

func listSandboxes(c *call, _ api.None) ([]api.Sandbox, error) { return c.server.sandboxes(c.ctx) }

func stopSandbox(c *call, _ api.None) (none api.None, err error) {
	own, err := c.server.sandboxes(c.ctx)
	if err != nil {
		return none, err
	}
	if !slices.ContainsFunc(own, func(s api.Sandbox) bool { return s.Name == c.Params.Name }) {
		return none, problemf(api.NotFound, "listSandboxes has them", "no sandbox named %.80q is running", c.Params.Name)
	}
	return none, c.server.Runner.StopSandbox(c.ctx, c.Params.Name+c.server.suffix)
}

// stopSandboxes ignores errors, as each is tied to this process.
func (s *server) stopSandboxes(ctx context.Context) {
	own, _ := s.sandboxes(ctx)
	var stopping sync.WaitGroup
	for _, sandbox := range own {
		stopping.Go(func() { _ = s.Runner.StopSandbox(ctx, sandbox.Name+s.suffix) })
	}
	stopping.Wait()
}

func background(
	act func(*runner.Runner, context.Context, string) (cordon.Background, error),
) func(*call, api.None) (cordon.Background, error) {
	return func(c *call, _ api.None) (none cordon.Background, err error) {
		run, err := c.recorded(c.Params.ID)
		if err != nil {
			return none, err
		}
		if run.Policy == nil || !strings.HasSuffix(run.Policy.Sandbox, c.server.suffix) {
			return none, problemf(api.Conflict, "run it with sandbox", "run %s was in no sandbox of this program", run.ID)
		}
		_, r, err := c.load()
		if err != nil {
			return none, err
		}
		return act(r, c.ctx, run.ID)
	}
}
