package skill

import (
	"cmp"
	"context"
	"errors"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/skills/frontmatter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/runner"
)

// Contents is all of a skill, as it was when it was hashed.
type Contents struct {
	Skill
	// Instructions is SKILL.md after its front matter.
	Instructions string `json:"instructions"`
	// Scripts lists the files that look like scripts. Others can be run too.
	Scripts []string `json:"scripts"`
	Files   int      `json:"files"`
	Digest  string   `json:"digest"`
	// Asks and Declared come from the skill's cordon.toml.
	Asks     runner.Asks       `json:"asks"`
	Declared []runner.Declared `json:"declared,omitempty"`
	Warnings []string          `json:"warnings,omitempty"`

	// unfit is why cordon.toml could not be read.
	unfit error
}

func unreadable(where string, err error) error {
	return cordon.GateArguments.Refuse(skilltree.Hint, "%s cannot be read as a skill: %v", where, err)
}

// Open hashes and reads the skill of this name.
func (s *Set) Open(ctx context.Context, name string) (*Contents, error) {
	skill, err := s.Find(name)
	if err != nil {
		return nil, err
	}
	var tree *skilltree.Tree
	if skill.Dir == "" {
		tree, err = s.trail.Skill(ctx, skill.Name)
	} else {
		tree, err = skilltree.Scan(skill.Dir)
	}
	if err != nil {
		return nil, unreadable(skill.where(), err)
	}
	return contents(skill, tree)
}

func contents(skill Skill, tree *skilltree.Tree) (*Contents, error) {
	_, content, err := instructionsOf(tree)
	if err != nil {
		return nil, unreadable(skill.where(), err)
	}
	m, err := frontmatter.Parse(content)
	if err != nil {
		return nil, unreadable(skill.where(), err)
	}
	c := &Contents{
		Skill:        skill,
		Instructions: m.Body,
		Scripts:      tree.Scripts(),
		Digest:       tree.Digest(),
		Warnings:     tree.LeftOut,
	}
	for _, e := range tree.Entries {
		if e.IsFile() {
			c.Files++
		}
	}
	for _, other := range skill.Shadows {
		c.Warnings = append(c.Warnings, other+" has the same name, and is not used")
	}
	own, err := config.ReadSkillFile(skill.where(), tree)
	c.unfit = err
	if err != nil {
		c.Warnings = append(c.Warnings, "it cannot be granted: "+err.Error())
	} else {
		c.Asks, c.Declared, c.Warnings = own.Asks, own.Declared, append(c.Warnings, own.Ignored...)
	}
	return c, nil
}

// Review draws up the grant of the skill, or of one script if that is not
// empty. Show it to a person, set By, and pass it to [runner.Runner.GrantSkill].
func (c *Contents) Review(
	ctx context.Context, r *runner.Runner, script string, policy cordon.Policy,
) (runner.SkillGrant, error) {
	if c.unfit != nil {
		return runner.SkillGrant{}, c.unfit
	}
	return r.ReviewSkill(ctx, runner.SkillGrant{
		Skill:    c.Name,
		Dir:      c.Dir,
		Script:   script,
		Digest:   c.Digest,
		Asks:     c.Asks,
		Declared: c.Declared,
	}, policy)
}

// Run finds the skill that script.Skill names, and is then [runner.Runner.RunScript].
func (s *Set) Run(
	ctx context.Context, r *runner.Runner, script runner.Script, cmd cordon.Command, policy cordon.Policy,
) (*cordon.Result, error) {
	skill, err := s.Find(script.Skill)
	// If scripts are off, that is the answer whatever the name.
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok && r.Scripts.Enabled {
		return nil, r.RefuseScript(ctx, script, cmd, policy.Workspace, refusal)
	}
	script.Skill, script.Dir = cmp.Or(skill.Name, script.Skill), skill.Dir
	return r.RunScript(ctx, script, cmd, policy)
}
