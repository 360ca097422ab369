package skill

import (
	"context"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// A View is a [Set] as a model may read it: without what a policy hides.
type View struct {
	Skills   []Skill
	Warnings []Warning

	set    *Set
	policy cordon.Policy
	rules  *access.Rules
}

// View leaves out each skill whose SKILL.md is hidden, and each that a link in the
// workspace brings in from a place that the policy does not list for reading.
func (s *Set) View(policy cordon.Policy) (*View, error) {
	if s.trail != nil {
		policy.Files.Seal = slices.Concat(policy.Files.Seal, []string{s.trail.Dir()})
	}
	rules, err := access.Compile(policy, nil)
	if err != nil {
		return nil, err
	}
	v := &View{policy: policy, rules: rules}
	v.Skills = slices.DeleteFunc(slices.Clone(s.Skills), func(skill Skill) bool {
		return skill.Dir != "" && (v.hides(instructionsIn(skill.Dir)) || v.linkedIn(skill))
	})
	// A warning may quote the file.
	v.Warnings = slices.DeleteFunc(slices.Clone(s.Warnings), func(w Warning) bool {
		return path.IsAbs(w.Path) && v.hides(paths.Canonical(w.Path))
	})
	v.set = &Set{Skills: v.Skills, Warnings: v.Warnings, trail: s.trail, whole: s.whole}
	return v, nil
}

func (v *View) hides(path string) bool {
	rule := v.rules.At(path).Rule
	return rule == cordon.RuleHidden || rule == cordon.RuleSealed
}

// instructionsIn returns the file that the search took for SKILL.md, in whatever letter case.
func instructionsIn(dir string) string {
	name := skilltree.Instructions
	if entries, _ := os.ReadDir(dir); instructionsAmong(entries) != nil {
		name = instructionsAmong(entries).Name()
	}
	return paths.Canonical(path.Join(dir, name))
}

// linkedIn keeps a workspace from widening what can be read. A folder that is meant for skills needs no listing.
func (v *View) linkedIn(skill Skill) bool {
	meant := strings.Contains(skill.Dir+"/", "/.agents/skills/") || strings.Contains(skill.Dir+"/", "/.claude/skills/")
	return skill.Source == FromWorkspace && !meant && v.rules.At(skill.Dir).Rule == cordon.RuleUnlisted
}

// Resources are the files of one skill that a [View] shows. The digest covers only those.
type Resources struct {
	*Contents
	// Paths start at the skill's folder, and are sorted.
	Paths []string

	tree *skilltree.Tree
}

// Open hashes the skill of this name. Reading it needs no grant.
func (v *View) Open(ctx context.Context, name string) (*Resources, error) {
	skill, err := v.find(ctx, name)
	if err != nil {
		return nil, err
	}
	r := &Resources{}
	if skill.Dir == "" {
		r.tree, err = v.set.trail.Skill(ctx, skill.Name)
	} else {
		r.tree, err = v.scanVisible(skill.Dir)
	}
	if err != nil {
		return nil, unreadable(skill.where(), err)
	}
	for _, e := range r.tree.Entries {
		if _, found := r.tree.File(e.Path); found {
			r.Paths = append(r.Paths, e.Path)
		}
	}
	r.Contents, err = contents(skill, r.tree)
	return r, err
}

// scanVisible hashes the skill in dir, less what the policy hides.
func (v *View) scanVisible(dir string) (*skilltree.Tree, error) {
	tree, err := skilltree.Scan(dir)
	if err != nil {
		return nil, err
	}
	hidden := func(e skilltree.Entry) bool { return v.hides(path.Join(dir, e.Path)) }
	tree.Entries = slices.DeleteFunc(tree.Entries, hidden)
	tree.LeftOut = nil // it may name what is in a hidden folder
	tree.Source = func(name string) ([]byte, error) { return readExactly(path.Join(dir, name)) }
	return tree, nil
}

// find needs the other skills after all if the one that was looked up is hidden.
func (v *View) find(ctx context.Context, name string) (Skill, error) {
	skill, err := v.set.Find(name)
	if err == nil || v.set.whole == nil {
		return skill, err
	}
	set, err := v.set.whole(ctx)
	if err == nil {
		v, err = set.View(v.policy)
	}
	if err != nil {
		return Skill{}, err
	}
	return v.set.Find(name)
}

// readExactly follows no link, as a command could swap a file for one to its hidden neighbour.
func readExactly(name string) ([]byte, error) {
	file, err := paths.OpenNoLinks(name)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return paths.ReadRegular(file, skilltree.MaxBytes)
}

// Read returns the bytes of a file that were hashed. The error is a [*cordon.Refusal].
func (r *Resources) Read(name string) ([]byte, error) {
	entry, found := r.tree.File(path.Clean(name))
	if !found || path.IsAbs(name) {
		return nil, cordon.GateArguments.Refuse("its files are "+textfmt.Some(r.Paths, 50),
			"the skill %s has no readable file %.200q", r.Name, name)
	}
	data, err := r.tree.Read(entry)
	if err != nil {
		return nil, cordon.GateArguments.Refuse("read it again", "in the skill %s, %v", r.Name, err)
	}
	return data, nil
}
