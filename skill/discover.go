package skill

import (
	"context"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
	"github.com/cordon-run/cordon/store"
)

// Sources says where to look. An empty field is not looked in.
type Sources struct {
	// Workspace and Home each have .agents/skills and .claude/skills, as has the
	// top of the workspace's repository.
	Workspace, Home string
	// Dirs are skills, or folders that hold skills at any depth.
	Dirs  []string
	Store *store.Store
}

// home is what "~" stands for, also where Home is not searched.
func (s Sources) home() string {
	if s.Home == "" {
		return account.Process().Home()
	}
	return paths.Canonical(s.Home)
}

// A Set is the skills that were found. It is safe for concurrent use.
type Set struct {
	// Skills is sorted by name.
	Skills []Skill
	// Warnings has one for every skill that could not be loaded.
	Warnings []Warning

	trail *trail.Trail
	// whole is set if a lookup has left the other skills out.
	whole func(context.Context) (*Set, error)
}

// Discover lists skills by their front matter. It fails only if ctx ends.
func Discover(ctx context.Context, sources Sources) (*Set, error) {
	return search(ctx, sources, "", 0).set(sources), ctx.Err()
}

func search(ctx context.Context, sources Sources, wanted string, spare int) *walk {
	w := &walk{
		wanted:   wanted,
		spare:    spare,
		byName:   map[string]*Skill{},
		seen:     map[string]bool{},
		unloaded: map[string][]string{},
	}
	usual := func(top string, source Source) {
		for _, dir := range []string{".agents/skills", ".claude/skills"} {
			dir = filepath.Join(top, dir)
			if !paths.Absent(dir) {
				w.root(ctx, dir, source)
			}
		}
	}
	top := paths.Canonical(sources.Workspace)
	isHome := sources.Home != "" && top == paths.Canonical(sources.Home)
	if sources.Workspace != "" && !isHome {
		usual(top, FromWorkspace)
		if repo := gitrepo.Find(top, sources.home()); repo != nil && repo.Top != top {
			usual(repo.Top, FromWorkspace)
		}
	}
	for _, dir := range sources.Dirs {
		w.root(ctx, paths.Expand(dir, sources.home(), paths.Canonical(".")), FromDirs)
	}
	if sources.Home != "" {
		usual(sources.Home, FromHome)
	}
	if t := (*trail.Trail)(sources.Store); t != nil && !w.storedAlone(ctx, t) {
		w.stored(ctx, t)
	}
	return w
}

func (w *walk) set(sources Sources) *Set {
	set := &Set{Skills: make([]Skill, 0, len(w.byName)), Warnings: w.warnings, trail: (*trail.Trail)(sources.Store)}
	for _, name := range slices.Sorted(maps.Keys(w.byName)) {
		s := *w.byName[name]
		s.Shadows = append(s.Shadows, w.unloaded[name]...)
		set.Skills = append(set.Skills, s)
	}
	return set
}

func (w *walk) stored(ctx context.Context, t *trail.Trail) {
	heads, err := t.Skills(ctx)
	if err != nil {
		w.warn(t.Dir(), "the stored skills cannot be read: %v", err)
	}
	for _, name := range slices.Sorted(maps.Keys(heads)) {
		if s, err := readStored(name, heads[name]); err != nil {
			w.warn(s.where(), "%s: %v", notLoaded, err)
		} else {
			w.add(s)
		}
	}
}

func readStored(name string, head []byte) (Skill, error) {
	s, _, err := read(head, name, skilltree.Instructions)
	s.Name, s.Source = name, FromStore
	return s, err
}

// Find returns the skill of this name, or else the only one with it in another
// letter case or as its folder's. The error is a [*cordon.Refusal] that lists the names.
func (s *Set) Find(name string) (Skill, error) {
	var names []string
	var near []Skill
	for _, skill := range s.Skills {
		if skill.Name == name {
			return skill, nil
		}
		names = append(names, skill.Name)
		inFolderOfThatName := skill.Dir != "" && filepath.Base(skill.Dir) == name
		if strings.EqualFold(skill.Name, name) || inFolderOfThatName {
			near = append(near, skill)
		}
	}
	refusal := cordon.GateArguments.Refuse("", "there is no skill named %.80q", name)
	// A skill that did not load must not give way to one that is nearly so named.
	i := slices.IndexFunc(s.Warnings, func(w Warning) bool {
		return filepath.Base(filepath.Dir(w.Path)) == name && strings.HasPrefix(w.Message, notLoaded)
	})
	if i >= 0 {
		refusal.Message += "; " + s.Warnings[i].Path + ": " + s.Warnings[i].Message
	} else if len(near) == 1 {
		return near[0], nil
	}
	refusal.Hint = "the skills are " + textfmt.Some(likelyFirst(names, name), 100)
	if len(names) == 0 {
		refusal.Hint = "none was found; a skill is a folder with a SKILL.md, " +
			"below .agents/skills in the workspace or the home folder"
	}
	return Skill{}, refusal
}

// likelyFirst is for a list that is too long to show whole.
func likelyFirst(names []string, typed string) []string {
	var likely, others []string
	typed = strings.ToLower(typed)
	for _, name := range names {
		lower := strings.ToLower(name)
		startsAlike := strings.HasPrefix(lower, typed[:min(len(typed), 3)])
		if startsAlike || strings.Contains(lower, typed) || strings.Contains(typed, lower) {
			likely = append(likely, name)
		} else {
			others = append(others, name)
		}
	}
	return append(likely, others...)
}
