package skill

import (
	"cmp"
	"slices"

	"github.com/cordon-run/cordon/internal/skilltree"
)

// A candidate is a skill in the place that is being searched. The lowest rank has its name.
type candidate struct {
	Skill
	rank int
}

// rank keeps a sample in another skill, a backup or a copy from winning by the order of the alphabet.
func rank(inSkill bool, depth int, misnamed bool) int {
	if inSkill {
		depth += skilltree.MaxDepth + 1
	}
	if misnamed {
		return 2*depth + 1
	}
	return 2 * depth
}

func (w *walk) settle() {
	slices.SortStableFunc(w.found, func(a, b candidate) int { return cmp.Compare(a.rank, b.rank) })
	for _, c := range w.found {
		w.add(c.Skill)
	}
}

func (w *walk) add(s Skill) {
	switch first := w.byName[s.Name]; {
	case first == nil:
		w.byName[s.Name] = &s
	case first.Dir != s.Dir:
		first.Shadows = append(first.Shadows, s.where())
		w.warn(s.where(), "it is not used, as %s is also named %s", first.where(), s.Name)
	}
}
