package server

import (
	"net/http"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
)

type grants struct {
	Standing []runner.StandingGrant `json:"standing"`
	Skills   []runner.SkillGrant    `json:"skills"`
}

func (s *Server) addApprovals() {
	handle(s, route{
		pattern: "GET /v1/approvals",
		name:    "listApprovals",
		role:    tokens.Approver,
		summary: "List the requests that wait, oldest first. They are not redacted",
	}, func(c *call, _ none) ([]runner.Request, error) {
		requests, err := c.tenant.Runner().Waiting(c.ctx)
		return mapped(requests, c.namedRequest), err
	})
	handle(s, route{
		pattern: "POST /v1/approvals/{id}/approve",
		name:    "approve",
		role:    tokens.Approver,
		summary: "Say yes to a request",
	}, func(c *call, in api.ApproveRequest) (runner.Request, error) {
		until, err := in.For.FromNow("for_seconds")
		if err != nil {
			return runner.Request{}, err
		}
		return c.answer(runner.Answer{Approved: true, Exact: in.Exact, Until: until})
	})
	handle(s, route{
		pattern: "POST /v1/approvals/{id}/deny",
		name:    "deny",
		role:    tokens.Approver,
		summary: "Say no to a request",
	}, func(c *call, _ none) (runner.Request, error) { return c.answer(runner.Answer{}) })
	handle(s, route{
		pattern: "GET /v1/approvals/{id}/diff",
		name:    "diffRequest",
		role:    tokens.Approver,
		summary: "Get the changes that a waiting request would apply or undo",
	}, diffRequest)
	handle(s, route{
		pattern: "GET /v1/runs/{id}/approvals/{request}",
		name:    "getOutcome",
		role:    tokens.Approver,
		summary: "Say who answered a request of a run, for how long, and what came of it. Both ids must be whole",
	}, getOutcome)
	handle(s, route{
		pattern: "GET /v1/grants",
		name:    "listGrants",
		role:    tokens.Agent,
		summary: "List the standing grants of workspaces and skills",
	}, func(c *call, _ none) (grants, error) { return c.grants() })
	handle(s, route{
		pattern: "DELETE /v1/grants/{id}",
		name:    "revoke",
		role:    tokens.Approver,
		status:  http.StatusNoContent,
		summary: "End a grant. A run that has started keeps it",
	}, revoke)
}

func (c *call) namedRequest(r runner.Request) runner.Request {
	r.Workspace = c.tenant.NameOf(r.Workspace)
	return r
}

// diffRequest leaves out the runs that have come since the request, as a yes would.
func diffRequest(c *call, _ none) ([]cordon.Change, error) {
	request, err := c.waiting(c.r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	review, err := c.review(request.Run)
	if len(request.Runs) > 0 && !slices.Equal(request.Runs, []string{request.Run}) {
		review.Later, review.Only = true, request.Runs
	}
	return c.diff(review, err)
}

// waiting takes only a whole id, as an approver must mean the very request that they saw.
func (c *call) waiting(id string) (runner.Request, error) {
	all, err := c.tenant.Runner().Waiting(c.ctx)
	if err != nil {
		return runner.Request{}, err
	}
	i := slices.IndexFunc(all, func(request runner.Request) bool { return request.ID == id })
	if i < 0 {
		return runner.Request{}, problemf(http.StatusNotFound, "it may have been answered or have expired",
			"no waiting request has the id %.80q", id)
	}
	return all[i], nil
}

func (c *call) answer(answer runner.Answer) (runner.Request, error) {
	request, err := c.waiting(c.r.PathValue("id"))
	if err != nil {
		return request, err
	}
	answer.By = c.by()
	request, err = c.tenant.Runner().Answer(c.ctx, request.ID, answer)
	return c.namedRequest(request), withStatus(http.StatusConflict, err)
}

func (c *call) grants() (g grants, err error) {
	r := c.tenant.Runner()
	g.Standing, err = r.Grants(c.ctx)
	if err != nil {
		return g, err
	}
	for i := range g.Standing {
		g.Standing[i].Workspace = c.tenant.NameOf(g.Standing[i].Workspace)
	}
	g.Skills, err = r.SkillGrants(c.ctx, "")
	return g, err
}

func revoke(c *call, _ none) (none, error) {
	all, err := c.grants()
	switch id := c.r.PathValue("id"); {
	case err != nil:
	case slices.ContainsFunc(all.Standing, func(g runner.StandingGrant) bool { return g.ID == id }):
		_, err = c.tenant.Runner().Revoke(c.ctx, id, c.by())
	case slices.ContainsFunc(all.Skills, func(g runner.SkillGrant) bool { return g.ID == id }):
		_, err = c.tenant.Runner().RevokeSkill(c.ctx, id, c.by())
	default:
		err = cordon.GateArguments.Refuse("GET /v1/grants lists them", "no grant has the id %.80q", id)
	}
	return none{}, withStatus(http.StatusNotFound, err)
}
