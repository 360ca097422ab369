package skill

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/skills/frontmatter"
	"github.com/cordon-run/cordon/internal/skills/skilltree"
)

// A candidate is what one dirRef leads to. It does not depend on the others of its level,
// so some can be looked at without the rest.
type candidate struct {
	dirRef
	// dir has no links, and is empty if it is not to be read. warning is about path.
	dir, path, warning string
	// around is true of a project that links to itself. It may be a skill, and is not searched.
	around bool
	list   func() ([]fs.DirEntry, error)

	// file is empty if the folder is no skill, and err says why it did not load.
	file     string
	skill    Skill
	problems []frontmatter.Problem
	err      error
}

func (s *candidate) loaded() bool { return s.file != "" && s.err == nil }

const notFollowed = "the link leads to a folder around it, and is not followed"

// readLevel reads folders of one level, and changes nothing in the walk.
func (w *walk) readLevel(ctx context.Context, entries []dirRef, level int) []*candidate {
	if len(entries) == 0 {
		return nil
	}
	candidates := make([]*candidate, 0, len(entries))
	lists, met := map[string]func() ([]fs.DirEntry, error){}, map[[2]string]bool{}
	for _, r := range entries {
		if ctx.Err() != nil {
			return nil
		}
		s := w.follow(r, level)
		if key := [2]string{s.dir, s.name}; s.dir != "" {
			if met[key] {
				continue
			}
			met[key] = true
			if lists[s.dir] == nil {
				lists[s.dir] = sync.OnceValues(func() ([]fs.DirEntry, error) { return os.ReadDir(s.dir) })
			}
			s.list = lists[s.dir]
		}
		candidates = append(candidates, s)
	}
	var taken atomic.Int64
	work := func() {
		buffer := new([headSize]byte)
		for i := taken.Add(1); i <= int64(len(candidates)) && ctx.Err() == nil; i = taken.Add(1) {
			candidates[i-1].read(buffer)
		}
	}
	const worthAThread = 64
	var others sync.WaitGroup
	for range min(runtime.GOMAXPROCS(0)-1, len(candidates)/worthAThread) {
		others.Go(work)
	}
	work()
	others.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return candidates
}

// follow finds the folder, unless an earlier level has had it.
func (w *walk) follow(r dirRef, level int) *candidate {
	s := &candidate{dirRef: r, path: w.top}
	if level > 0 {
		s.path = filepath.Join(r.parent, r.name)
	}
	dir := s.path
	if r.link {
		var err error
		dir, err = filepath.EvalSymlinks(s.path)
		if err != nil {
			s.warning = fmt.Sprint("the link leads nowhere: ", cause(err))
			return s
		}
		s.around = paths.Within(s.path, dir) || paths.Within(w.top, dir)
		if !s.around && (w.holds(dir) || !paths.IsDir(dir)) {
			return s
		}
	}
	switch {
	case w.seen[dir] && s.around:
		s.warning = notFollowed
	case w.seen[dir]:
	case level%depths > skilltree.MaxDepth:
		s.warning = "it is more than 16 folders deep, and is not searched"
	default:
		s.dir = dir
	}
	return s
}

// holds is true of a folder that the search of this place meets with no link, and so by its own name.
func (p *place) holds(dir string) bool {
	below, err := filepath.Rel(p.top, dir)
	if err != nil || !filepath.IsLocal(below) {
		return false
	}
	return !slices.ContainsFunc(strings.Split(below, string(filepath.Separator)), passedOver)
}

func (s *candidate) read(buffer *[headSize]byte) {
	if s.list == nil {
		return
	}
	entries, err := s.list()
	switch file := instructionsAmong(entries); {
	case file != nil:
		var m *frontmatter.Matter
		s.skill, m, s.err = readHead(s.dir, s.name, file, buffer)
		if s.err == nil {
			s.problems = m.Problems
		}
		s.file = filepath.Join(s.dir, file.Name())
	case s.around:
		s.warning = notFollowed
	}
	if err != nil && !s.around {
		s.warning = fmt.Sprint("it cannot be searched: ", cause(err))
	}
}
