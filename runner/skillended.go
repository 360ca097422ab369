package runner

import (
	"context"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/skills/hiddencode"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// endedGrantsStep hides from a hooked command the code of each skill whose grant was revoked or has expired.
// The script gate sees only what the shell starts, and this also stops make, an import and a copy.
func (r *Runner) endedGrantsStep(j *job) step {
	if _, isLocal := cordon.As[cordon.Resuming](r.Backend); !isLocal || !j.Policy.Hooked {
		return step{}
	}
	var hidden []hiddencode.Skill
	return step{
		plan: func(ctx context.Context) error {
			grants, err := trail.EndingSkillGrants[SkillGrant](ctx, r.trail())
			if err != nil {
				return r.unrecorded(ctx, err)
			}
			hidden = endedSkills(grants, j.Policy)
			return nil
		},
		wrapBackend: func(inner cordon.Backend) cordon.Backend {
			if len(hidden) == 0 {
				return inner
			}
			return prepareFunc(func(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
				return inner.Prepare(ctx, cmd, hiddencode.Hide(policy, hidden))
			})
		},
		review: func(result *cordon.Result) {
			for _, skill := range hidden {
				skill.Explain(result)
			}
		},
	}
}

func endedSkills(grants []SkillGrant, policy cordon.Policy) (ended []hiddencode.Skill) {
	if len(grants) == 0 {
		return nil
	}
	workspace, home := access.Workspace(policy), account.Of(policy.Host).Home()
	for _, g := range grants {
		if g.standing() {
			continue
		}
		why := ", as its grant has expired"
		if !g.Revoked.IsZero() {
			why = ", as its grant was revoked"
		}
		hasEnded := func(file string) bool { return g.covers(file) && !isGranted(grants, g.Skill, file) }
		for _, dir := range g.copies(workspace, home) {
			if code := skilltree.CodeIn(dir, hasEnded); len(code) > 0 {
				ended = append(ended, hiddencode.Skill{Name: g.Skill, Why: why, Code: code})
			}
		}
	}
	return ended
}

// isGranted goes by the skill's name, and leaves its digest to the script gate.
func isGranted(grants []SkillGrant, skill, file string) bool {
	return slices.ContainsFunc(grants, func(g SkillGrant) bool {
		return g.Skill == skill && g.standing() && g.covers(file)
	})
}

// copies returns where the skill was granted, and where else it would be found, as a grant holds in every workspace.
func (g SkillGrant) copies(workspace, home string) (dirs []string) {
	places := []string{g.Dir}
	for _, top := range []string{workspace, home} {
		places = append(places, top+"/.agents/skills/"+g.Skill, top+"/.claude/skills/"+g.Skill)
	}
	for _, dir := range places {
		if !paths.IsDir(dir) {
			continue
		}
		dir = paths.Canonical(dir)
		// Whoever works in a skill is writing it.
		if !paths.Within(workspace, dir) && !slices.Contains(dirs, dir) {
			dirs = append(dirs, dir)
		}
	}
	return dirs
}
