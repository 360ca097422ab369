package skill

import (
	"context"
	"slices"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// spareFolders is how many in each place a lookup reads only to name the skills that are not used.
const spareFolders = 128

// Lookup is [Discover] for one name, which the set answers as the whole one would. It reads
// little that could not come before that skill, so among many skills Shadows may lack some.
// The set has only that skill, or all if none has exactly this name, as when it is empty.
func Lookup(ctx context.Context, sources Sources, name string) (*Set, error) {
	return lookupSparing(ctx, sources, name, spareFolders)
}

func lookupSparing(ctx context.Context, sources Sources, name string, spare int) (*Set, error) {
	if skilltree.CheckName(name) != nil {
		return Discover(ctx, sources)
	}
	w := search(ctx, sources, name, spare)
	if !w.settled() {
		return w.set(sources), ctx.Err()
	}
	w.byName, w.warnings = map[string]*Skill{name: w.byName[name]}, nil
	set := w.set(sources)
	set.whole = func(ctx context.Context) (*Set, error) { return Discover(ctx, sources) }
	return set, ctx.Err()
}

func (w *walk) settled() bool { return w.byName[w.wanted] != nil }

// needed looks at a level. Of a wide one the folders of the wanted name are enough once a skill
// is known to have it, as none of the others could come first.
func (w *walk) needed(ctx context.Context, level int) []*candidate {
	all := w.levels[level]
	if w.wanted != "" && w.read+len(all) > w.spare {
		var named []dirRef
		for _, r := range all {
			if r.name == w.wanted {
				named = append(named, r)
			}
		}
		candidates := w.readLevel(ctx, named, level)
		isWanted := func(s *candidate) bool { return s.loaded() && s.skill.Name == w.wanted }
		if w.settled() || slices.ContainsFunc(candidates, isWanted) {
			return candidates
		}
	}
	w.read += len(all)
	return w.readLevel(ctx, all, level)
}

// storedAlone reports whether the wanted name is settled without the other stored skills.
func (w *walk) storedAlone(ctx context.Context, t *trail.Trail) bool {
	if w.wanted == "" {
		return false
	}
	if head, err := t.SkillHead(ctx, w.wanted); err == nil {
		if s, err := readStored(w.wanted, head); err == nil {
			w.add(s)
		}
	}
	return w.settled()
}
