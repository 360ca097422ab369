package skill

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon/internal/frontmatter"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/skilltree"
)

// maxFolders bounds the search of one place, which may be a link to anything.
const maxFolders = 100_000

const notLoaded = "it is not loaded"

type walk struct {
	byName   map[string]*Skill
	seen     map[string]bool
	warnings []Warning
	// unloaded has the folders of skills that could not be read, by the names that they were reached by.
	unloaded map[string][]string

	// These are of the place that is being searched.
	source Source
	room   int
	links  []link
	found  []candidate
}

type link struct {
	path  string
	depth int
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

// root follows links last, so that one to a huge folder costs no other skill its place.
func (w *walk) root(ctx context.Context, dir string, source Source) {
	top := paths.Canonical(dir)
	w.source, w.room, w.links, w.found = source, maxFolders, nil, nil
	w.folder(ctx, top, filepath.Base(dir), 0, false)
	for i := 0; i < len(w.links); i++ {
		l := w.links[i]
		switch target, err := filepath.EvalSymlinks(l.path); {
		case err != nil:
			w.warn(l.path, "the link leads nowhere: %v", cause(err))
		case paths.Within(l.path, target) || paths.Within(top, target):
			w.around(l, target)
		case paths.IsDir(target):
			w.folder(ctx, target, filepath.Base(l.path), l.depth, false)
		}
	}
	if w.room < 0 {
		w.warn(dir, "the search stopped after 100,000 folders")
	}
	w.settle()
}

// around takes a project that is a skill and links to itself, and does not search it.
func (w *walk) around(l link, target string) {
	entries, _ := os.ReadDir(target)
	if file := instructionsAmong(entries); file != nil && !w.seen[target] {
		w.load(target, filepath.Base(l.path), file, l.depth, false)
	} else {
		w.warn(l.path, "the link leads to a folder around it, and is not followed")
	}
}

// folder looks in dir, which was reached by this name.
func (w *walk) folder(ctx context.Context, dir, name string, depth int, inSkill bool) {
	if w.room--; w.seen[dir] || w.room < 0 || ctx.Err() != nil {
		return
	}
	if depth > skilltree.MaxDepth {
		w.warn(dir, "it is more than 16 folders deep, and is not searched")
		return
	}
	w.seen[dir] = true
	entries, err := os.ReadDir(dir)
	if err != nil {
		w.warn(dir, "it cannot be searched: %v", cause(err))
	}
	if file := instructionsAmong(entries); file != nil {
		w.load(dir, name, file, depth, inSkill)
		inSkill = true
	}
	for _, e := range entries {
		switch {
		case skilltree.Skipped(e.Name()) || e.Name() == "node_modules":
		case e.IsDir():
			w.folder(ctx, filepath.Join(dir, e.Name()), e.Name(), depth+1, inSkill)
		case e.Type() == fs.ModeSymlink && !inSkill:
			w.links = append(w.links, link{filepath.Join(dir, e.Name()), depth + 1})
		}
	}
}

// instructionsAmong returns SKILL.md, in another letter case if need be, or nil.
func instructionsAmong(entries []fs.DirEntry) (found fs.DirEntry) {
	for _, e := range entries {
		if !e.IsDir() && (e.Name() == skilltree.Instructions || found == nil && strings.EqualFold(e.Name(), skilltree.Instructions)) {
			found = e
		}
	}
	return found
}

func (w *walk) load(dir, name string, file fs.DirEntry, depth int, inSkill bool) {
	path := filepath.Join(dir, file.Name())
	s, m, err := readHead(dir, name, file)
	if err != nil {
		w.warn(path, "%s: %v", notLoaded, cause(err))
		if !inSkill {
			w.unloaded[name] = append(w.unloaded[name], dir)
		}
		return
	}
	for _, problem := range m.Problems {
		if problem.Weight != frontmatter.Strict {
			w.warn(path, "%s", problem.Text)
		}
	}
	s.Dir, s.Source = dir, w.source
	w.found = append(w.found, candidate{s, rank(inSkill, depth, s.Name != name)})
}

// readHead reads past the first lines only if the front matter goes on.
func readHead(dir, name string, entry fs.DirEntry) (Skill, *frontmatter.Matter, error) {
	path := filepath.Join(dir, entry.Name())
	if entry.Type() == fs.ModeSymlink {
		if path = paths.Canonical(path); !paths.Within(path, dir) {
			return Skill{}, nil, errors.New("it is a link that leaves the skill; link the skill's folder instead")
		}
	}
	file, err := os.OpenFile(path, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a pipe
	if err != nil {
		return Skill{}, nil, err
	}
	defer file.Close()
	info, err := file.Stat()
	switch {
	case err != nil || !info.Mode().IsRegular():
		return Skill{}, nil, errors.New("it is not a regular file")
	case info.Size() > skilltree.MaxInstructions:
		return Skill{}, nil, errLongInstructions
	}
	content := make([]byte, min(info.Size(), headSize))
	if _, err := io.ReadFull(file, content); err != nil {
		return Skill{}, nil, err
	}
	if s, m, err := read(wholeLines(content), name, entry.Name()); err == nil || len(content) < headSize {
		return s, m, err
	}
	rest, err := paths.ReadAtMost(file, skilltree.MaxInstructions)
	if err != nil {
		return Skill{}, nil, err
	}
	return read(append(content, rest...), name, entry.Name())
}
