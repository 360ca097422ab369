package rpc

import (
	"cmp"
	"context"
	"errors"
	"path/filepath"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/api"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/skill"
)

// findSkill returns the skill that the call names, or that its path lies in.
func (c *call) findSkill(settings *config.Config) (set *skill.Set, name string, err error) {
	if c.Options.SkillPath == "" {
		set, err = c.server.Skills(settings, c.Params.Name)
		return set, c.Params.Name, err
	}
	dir, err := skillAround(c.Options.SkillPath)
	if err != nil {
		return nil, "", err
	}
	set, err = skill.Discover(c.ctx, skill.Sources{Dirs: []string{dir}, Store: c.server.Runner.Store})
	if err != nil {
		return nil, "", err
	}
	for _, found := range set.Skills {
		if found.Dir == paths.Canonical(dir) {
			return set, found.Name, nil
		}
	}
	return nil, "", cordon.GateArguments.Refuse("`cordon skill check` says why", "the skill in %.200q does not load", dir)
}

// skillAround returns the nearest directory at or above a path that has a SKILL.md.
func skillAround(path string) (string, error) {
	for dir := filepath.Clean(path); filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if paths.Exists(filepath.Join(dir, "SKILL.md")) || paths.Exists(filepath.Join(dir, "skill.md")) {
			return dir, nil
		}
	}
	return "", problemf(api.NotFound, "give an absolute path in a directory with a SKILL.md",
		"%.200q is in no skill", path)
}

// view has no file that the policy hides.
func (c *call) view() (*skill.View, string, error) {
	settings, _, err := c.load()
	if err != nil {
		return nil, "", err
	}
	set, name, err := c.findSkill(settings)
	if err != nil {
		return nil, "", err
	}
	view, err := set.View(settings.Policy)
	return view, name, err
}

func (c *call) resources() (*skill.Resources, error) {
	view, name, err := c.view()
	if err != nil {
		return nil, err
	}
	return view.Open(c.ctx, name)
}

func listSkills(c *call, _ api.None) ([]skill.Skill, error) {
	view, _, err := c.view()
	if err != nil {
		return nil, err
	}
	return append([]skill.Skill{}, view.Skills...), nil
}

func getSkill(c *call, _ api.None) (*skill.Contents, error) {
	resources, err := c.resources()
	if err != nil {
		return nil, err
	}
	return resources.Contents, nil
}

func listSkillFiles(c *call, _ api.None) ([]string, error) {
	resources, err := c.resources()
	if err != nil {
		return nil, err
	}
	return resources.Paths, nil
}

func getSkillFile(c *call, _ api.None) (api.Content, error) {
	resources, err := c.resources()
	if err != nil {
		return api.Content{}, err
	}
	data, err := resources.Read(c.Params.Path)
	return api.Content{Base64: data}, err
}

type draft struct {
	runner   *runner.Runner
	contents *skill.Contents
	grant    runner.SkillGrant
}

func (c *call) draftGrant(script string) (d draft, err error) {
	settings, r, err := c.load()
	if err != nil {
		return d, err
	}
	set, name, err := c.findSkill(settings)
	if err != nil {
		return d, err
	}
	d.runner = r
	d.contents, err = set.Open(c.ctx, name)
	if err != nil {
		return d, err
	}
	d.grant, err = d.contents.Review(c.ctx, r, script, settings.Policy)
	return d, err
}

func reviewSkill(c *call, _ api.None) (runner.SkillGrant, error) {
	d, err := c.draftGrant(c.Params.Script)
	return d.grant, err
}

// grantSkill grants nothing without a yes to the review.
func grantSkill(c *call, in api.SkillGrantRequest) (none runner.SkillGrant, err error) {
	d, err := c.draftGrant(in.Script)
	if err != nil {
		return none, err
	}
	if in.Digest != d.grant.Digest {
		return none, problemf(api.Conflict, "reviewSkill has the digest", "the digest is not that of the skill's files")
	}
	d.grant.Expires, err = in.For.FromNow("for_seconds")
	if err != nil {
		return none, err
	}
	if err := c.confirmGrant(d); err != nil {
		return none, err
	}
	d.grant.By = c.server.Person
	return d.runner.GrantSkill(c.ctx, d.grant)
}

func (c *call) confirmGrant(d draft) error {
	if c.Options.Approvals != api.ByCaller {
		return cordon.GateApproval.Refuse("a person can run: cordon skill grant "+textfmt.Word(d.grant.Skill),
			"this program has no way to ask a person")
	}
	update, err := d.runner.SkillUpdate(c.ctx, d.grant)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(c.ctx, cmp.Or(d.runner.ApprovalTimeout, 5*time.Minute))
	defer cancel()
	text := c.server.DescribeGrant(d.contents, d.grant, update)
	answer, _ := c.ask(ctx, api.Approval{ID: trail.NewID(), Text: text, SkillGrant: &d.grant}) // no answer is a no
	if !answer.Approved {
		return cordon.GateApproval.Refuse("", "the skill was not granted")
	}
	return nil
}

func runScript(c *call, in api.ScriptRequest) (none api.Result, err error) {
	script := runner.Script{Skill: c.Params.Name, Path: in.Script, JSON: string(in.Args), In: in.Dir, Preview: in.Preview}
	if in.Scratch {
		script.Scratch = &runner.Scratch{}
	}
	if c.Params.Name == "" && filepath.IsAbs(in.Script) {
		c.Options.SkillPath = cmp.Or(c.Options.SkillPath, in.Script)
	}
	p, err := c.place(in.Placement)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		err = c.server.Runner.RefuseScript(c.ctx, script, p.cmd, c.server.Hello.Workspace, refusal)
	}
	if err != nil {
		return none, err
	}
	set, name, err := c.findSkill(p.settings)
	if err != nil {
		return none, err
	}
	if dir, err := skillAround(c.Options.SkillPath); err == nil && filepath.IsAbs(in.Script) {
		relative, _ := filepath.Rel(dir, in.Script) // the gates refuse one that is empty or leads out
		script.Path = filepath.ToSlash(relative)
	}
	script.Skill, script.Limits = name, override(c.server.ScriptLimits, p.asked)
	return c.conclude(set.Run(c.ctx, p.runner, script, p.cmd, p.policy))
}
