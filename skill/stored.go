package skill

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/skills/frontmatter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/store"
)

// Put keeps the skill at a path in the store, in place of any of its name. by
// names the person. It grants nothing.
func Put(ctx context.Context, s *store.Store, path, by string) (*Contents, error) {
	f, err := openFolder(path)
	if err != nil {
		return nil, unreadable(f.Dir, err)
	}
	if err := skilltree.CheckName(f.matter.Name); err != nil && f.matter.Name != "" {
		return nil, cordon.GateArguments.Refuse("give the skill a name of letters, digits and hyphens in its SKILL.md",
			"%v", err)
	}
	c, err := contents(f.Skill, f.tree)
	if err != nil {
		return nil, err
	}
	// It could never be granted, and would replace one that can.
	if c.unfit != nil {
		return nil, c.unfit
	}
	head := wholeLines(f.instructions)
	if _, err := frontmatter.Parse(head); err != nil {
		head = f.instructions
	}
	c.Source, c.Dir = FromStore, ""
	return c, (*trail.Trail)(s).PutSkill(ctx, c.Name, by, head, f.tree)
}

// Remove takes a skill out of the store. Its grants stay until they are revoked.
func Remove(ctx context.Context, s *store.Store, name, by string) error {
	t := (*trail.Trail)(s)
	err := t.RemoveSkill(ctx, name, by)
	if !errors.Is(err, trail.ErrNoSkill) {
		return err
	}
	heads, _ := t.Skills(ctx) // only for the hint
	return cordon.GateArguments.Refuse(
		"the stored ones are "+cmp.Or(textfmt.Some(slices.Sorted(maps.Keys(heads)), 100), "none"),
		"no skill is stored as %.80q", name)
}
