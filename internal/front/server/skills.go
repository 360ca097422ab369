package server

import (
	"context"
	"net/http"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/tokens"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

type skillRequest struct {
	Files []service.SkillFile `json:"files" jsonschema:"All of the skill, with SKILL.md"`
}

func (s *Server) addSkills() {
	handle(s, route{
		pattern: "GET /v1/skills",
		name:    "listSkills",
		role:    tokens.Agent,
		summary: "List the tenant's skills and the operator's",
	}, func(c *call, _ none) ([]skill.Skill, error) {
		set, err := c.tenant.Skills(c.ctx, "")
		if err != nil {
			return nil, err
		}
		return append([]skill.Skill{}, set.Skills...), nil
	})
	handle(s, route{
		pattern: "GET /v1/skills/{name}",
		name:    "getSkill",
		role:    tokens.Agent,
		summary: "Get a skill's instructions, scripts and digest",
	}, func(c *call, _ none) (*skill.Contents, error) { return c.skill() })
	handle(s, route{
		pattern: "PUT /v1/skills/{name}",
		name:    "putSkill",
		role:    tokens.Approver,
		summary: "Store a skill, in place of any of its name. It grants nothing",
	}, func(c *call, in skillRequest) (*skill.Contents, error) {
		return c.tenant.PutSkill(c.ctx, c.r.PathValue("name"), in.Files, c.by())
	})
	handle(s, route{
		pattern: "DELETE /v1/skills/{name}",
		name:    "deleteSkill",
		role:    tokens.Approver,
		status:  http.StatusNoContent,
		summary: "Remove a stored skill",
	}, func(c *call, _ none) (none, error) {
		err := skill.Remove(c.ctx, c.tenant.Runner().Store, c.r.PathValue("name"), c.by())
		return none{}, withStatus(http.StatusNotFound, err)
	})
	handle(s, route{
		pattern: "GET /v1/skills/{name}/grant",
		name:    "reviewSkill",
		role:    tokens.Approver,
		summary: "Show what a grant of the skill would allow",
		params:  []param{{"script", "string", "Only this one"}},
	}, func(c *call, _ none) (runner.SkillGrant, error) { return c.reviewSkill(c.query("script")) })
	handle(s, route{
		pattern: "POST /v1/skills/{name}/grant",
		name:    "grantSkill",
		role:    tokens.Approver,
		status:  http.StatusCreated,
		summary: "Let a skill's scripts run, until its files change",
	}, grantSkill)
	handle(s, route{
		pattern: "POST /v1/skills/{name}/runs",
		name:    "runScript",
		role:    tokens.Agent,
		runs:    true,
		summary: "Run a granted skill's script, confined",
	}, submitting(runScript))
}

func (c *call) skill() (*skill.Contents, error) {
	set, err := c.tenant.Skills(c.ctx, c.r.PathValue("name"))
	if err != nil {
		return nil, err
	}
	if _, err := set.Find(c.r.PathValue("name")); err != nil {
		return nil, withStatus(http.StatusNotFound, err)
	}
	return set.Open(c.ctx, c.r.PathValue("name"))
}

func (c *call) reviewSkill(script string) (runner.SkillGrant, error) {
	contents, err := c.skill()
	if err != nil {
		return runner.SkillGrant{}, err
	}
	return c.tenant.ReviewSkill(c.ctx, contents, script)
}

func grantSkill(c *call, in api.SkillGrantRequest) (runner.SkillGrant, error) {
	g, err := c.reviewSkill(in.Script)
	if err != nil {
		return g, err
	}
	if in.Digest != g.Digest {
		return g, problemf(http.StatusConflict, "GET this route to review them, and send their digest",
			"the digest is not that of the skill's files")
	}
	g.Expires, err = in.For.FromNow("for_seconds")
	if err != nil {
		return g, err
	}
	g.By = c.by()
	return c.tenant.Runner().GrantSkill(c.ctx, g)
}

func runScript(c *call, in api.ScriptRequest) (s service.Submission, err error) {
	cmd, policy, err := c.place(in.Placement)
	if err != nil {
		return s, err
	}
	set, err := c.tenant.Skills(c.ctx, c.r.PathValue("name"))
	if err != nil {
		return s, err
	}
	if _, err := set.Find(c.r.PathValue("name")); err != nil {
		return s, withStatus(http.StatusNotFound, err)
	}
	script := runner.Script{
		Skill:   c.r.PathValue("name"),
		Path:    in.Script,
		JSON:    string(in.Args),
		In:      in.Dir,
		Preview: in.Preview,
	}
	// What the call sets wins over what the skill was granted.
	limits, _ := in.Limits() // place has checked them
	script.Limits = service.Cut(limits, policy.Limits)
	if in.Scratch {
		script.Scratch = &runner.Scratch{}
	}
	return service.Submission{
		Command:   cordon.Command{Args: []string{script.Skill, script.Path}, Env: cmd.Env},
		Workspace: policy.Workspace,
		Start: func(ctx context.Context, r *runner.Runner, streams cordon.Command) (*cordon.Result, error) {
			return set.Run(ctx, r, script, connected(cmd, streams), policy)
		},
	}, nil
}
