package skill

import "slices"

// settle adds the skills of one level. A backup or a copy must not win by the order of
// the alphabet, so those whose folder has their name come first, and of each kind the linked ones last.
func (w *walk) settle(candidates []*candidate) {
	for _, named := range []bool{true, false} {
		for _, linked := range []bool{false, true} {
			for _, s := range candidates {
				if s.loaded() && (s.skill.Name == s.name) == named && s.linked == linked {
					s.skill.Dir, s.skill.Source = s.dir, w.source
					w.add(s.skill)
				}
			}
		}
	}
}

func (w *walk) add(s Skill) {
	switch first := w.byName[s.Name]; {
	case first == nil:
		w.byName[s.Name] = &s
	case first.Dir != s.Dir && !slices.Contains(first.Shadows, s.where()):
		first.Shadows = append(first.Shadows, s.where())
		w.warn(s.where(), "it is not used, as %s is also named %s", first.where(), s.Name)
	}
}
