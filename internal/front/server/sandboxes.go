package server

import (
	"cmp"
	"context"
	"net/http"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
)

func sandboxOf(s cordon.Sandbox) api.Sandbox {
	return api.Sandbox{
		Name:      s.Name,
		Workspace: service.WorkspaceName(s.Workspace),
		Image:     service.ImageOf(s),
		Started:   s.Started,
		Expires:   s.Started.Add(s.Lifetime),
		Runs:      append([]string{}, s.Runs...),
	}
}

func (s *Server) addSandboxes() {
	handle(s, route{
		pattern: "POST /v1/sandboxes",
		name:    "startSandbox",
		role:    tokens.Agent,
		status:  http.StatusCreated,
		summary: "Start a sandbox whose runs share /tmp, a loopback and what they leave running",
	}, startSandbox)
	handle(s, route{
		pattern: "GET /v1/sandboxes",
		name:    "listSandboxes",
		role:    tokens.Agent,
		summary: "List the lasting sandboxes",
	}, func(c *call, _ none) ([]api.Sandbox, error) {
		running, err := c.tenant.Runner().Sandboxes(c.ctx)
		return mapped(running, sandboxOf), err
	})
	handle(s, route{
		pattern: "DELETE /v1/sandboxes/{name}",
		name:    "stopSandbox",
		role:    tokens.Agent,
		status:  http.StatusNoContent,
		summary: "End a sandbox and all in it",
	}, func(c *call, _ none) (none, error) {
		return none{}, withStatus(http.StatusNotFound, c.tenant.Runner().StopSandbox(c.ctx, c.r.PathValue("name")))
	})
	handle(s, route{
		pattern: "GET /v1/runs/{id}/background",
		name:    "getBackground",
		role:    tokens.Agent,
		summary: "Report on what a run has left running in its sandbox",
	}, getBackground)
	handle(s, route{
		pattern: "DELETE /v1/runs/{id}/background",
		name:    "stopBackground",
		role:    tokens.Agent,
		summary: "End what a run has left running, and report on it",
	}, stopBackground)
}

// mapped is never nil, so that JSON shows a list.
func mapped[From, To any](list []From, change func(From) To) []To {
	changed := make([]To, len(list))
	for i, item := range list {
		changed[i] = change(item)
	}
	return changed
}

func startSandbox(c *call, in api.SandboxRequest) (api.Sandbox, error) {
	idle, idleErr := in.Idle.Duration("idle_seconds")
	lifetime, lifetimeErr := in.Lifetime.Duration("lifetime_seconds")
	if err := cmp.Or(idleErr, lifetimeErr); err != nil {
		return api.Sandbox{}, err
	}
	started, err := c.tenant.StartSandbox(c.ctx, in.Workspace, in.Image, cordon.Sandbox{
		Name:     in.Name,
		Idle:     idle,
		Lifetime: lifetime,
	})
	return sandboxOf(started), err
}

func getBackground(c *call, _ none) (report cordon.Background, err error) {
	run, err := c.tenant.Recorded(c.ctx, c.r.PathValue("id"))
	if err == nil {
		err = c.reading(run.Workspace, func(ctx context.Context) (err error) {
			report, err = c.runner().Background(ctx, run.ID)
			return withStatus(http.StatusConflict, err)
		})
	}
	return report, err
}

func stopBackground(c *call, _ none) (report cordon.Background, err error) {
	run, err := c.tenant.Recorded(c.ctx, c.r.PathValue("id"))
	if err == nil {
		report, err = c.runner().StopBackground(c.ctx, run.ID)
	}
	return report, withStatus(http.StatusConflict, err)
}
