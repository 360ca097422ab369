package skill

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/skills/frontmatter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// maxFolders bounds the search of one place, which may be a link to anything.
const maxFolders = 100_000

// depths counts the place itself, and the first depth that is not searched.
const depths = skilltree.MaxDepth + 2

const notLoaded = "it is not loaded"

// A walk meets skills in their order of precedence, so the first of a name has it.
type walk struct {
	// wanted is the one name that matters, or is empty if all do. spare is as in [spareFolders].
	wanted   string
	spare    int
	byName   map[string]*Skill
	seen     map[string]bool
	warnings []Warning
	// unloaded has the folders of skills that could not be read, by the names that they were reached by.
	unloaded map[string][]string

	place
}

// A place is the one that is being searched.
type place struct {
	top    string
	source Source
	// levels has the folders of each depth, and then again those inside a skill.
	levels [2 * depths][]dirRef
	// Links have their own count, so that one to a huge folder costs no other skill its place.
	own, linked int
	// read counts the folders of the levels that were read whole.
	read int
}

// A dirRef is an entry that leads to a folder.
type dirRef struct {
	parent, name string
	// link is true of the entry itself, and linked also of all that is behind one.
	link, linked bool
}

func (w *walk) warn(path, format string, args ...any) {
	w.warnings = append(w.warnings, Warning{path, fmt.Sprintf(format, args...)})
}

// cause leaves out the path, which a warning has anyway.
func cause(err error) error {
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return failure.Err
	}
	return err
}

func (w *walk) root(ctx context.Context, dir string, source Source) {
	w.place = place{top: paths.Canonical(dir), source: source, own: 1}
	w.levels[0] = []dirRef{{name: filepath.Base(dir)}}
	for level := range w.levels {
		candidates := w.needed(ctx, level)
		for _, s := range candidates {
			w.note(s, level)
			w.descend(s, level)
		}
		w.settle(candidates)
	}
	if max(w.own, w.linked) > maxFolders {
		w.warn(dir, "the search stopped after 100,000 folders")
	}
}

// note reports what is amiss with a folder or its skill.
func (w *walk) note(s *candidate, level int) {
	if s.warning != "" {
		w.warn(s.path, "%s", s.warning)
	}
	switch {
	case s.file == "":
	case s.err != nil:
		w.warn(s.file, "%s: %v", notLoaded, cause(s.err))
		if level < depths {
			w.unloaded[s.name] = append(w.unloaded[s.name], s.dir)
		}
	default:
		for _, problem := range s.problems {
			if problem.Weight != frontmatter.Strict {
				w.warn(s.file, "%s", problem.Text)
			}
		}
	}
}

// descend leaves the folders in this one for a later level.
func (w *walk) descend(s *candidate, level int) {
	if s.list == nil || s.around || w.seen[s.dir] {
		return
	}
	w.seen[s.dir] = true
	level++
	if s.file != "" && level < depths {
		level += depths
	}
	entries, _ := s.list() // note has the error
	for _, e := range entries {
		link := e.Type() == fs.ModeSymlink && level < depths
		if !link && !e.IsDir() || passedOver(e.Name()) {
			continue
		}
		next, count := dirRef{s.dir, e.Name(), link, link || s.linked}, &w.own
		if next.linked {
			count = &w.linked
		}
		*count++
		if *count <= maxFolders {
			w.levels[level] = append(w.levels[level], next)
		}
	}
}

func passedOver(name string) bool { return skilltree.Skipped(name) || name == "node_modules" }
