package undo

import (
	"cmp"
	"os"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// isRebuildable applies the whole rule to a directory, which had the path origin before the run.
func (s *Saver) isRebuildable(dir, origin string) bool {
	return !s.inRepo(dir) && looksRebuildable(dir) && !s.mayBeTracked(origin)
}

// mayBeTracked asks the index of the nearest repository. Any above it that the run has changed or removed count too.
func (s *Saver) mayBeTracked(dir string) bool {
	tracks := func(index []byte, top string) bool {
		return index != nil && paths.Within(dir, top) && gitrepo.MayTrackBelow(index, strings.TrimPrefix(dir, top+"/"))
	}
	if s.repo != nil && tracks(s.savedIndex(s.repo.Dir+"/index"), s.repo.Top) {
		return true
	}
	for top := paths.Parent(dir); top != "/"; top = paths.Parent(top) {
		if tracks(s.savedIndex(top+"/.git/index"), top) {
			return true
		}
	}
	repo := cmp.Or(gitrepo.Find(paths.Parent(dir), s.home), s.repo)
	return repo != nil && tracks(s.presentIndex(repo.Dir), repo.Top)
}

func (s *Saver) savedIndex(path string) []byte {
	o := s.originals[path]
	if o == nil || !o.file.stat.isFile() {
		return nil
	}
	return s.index("saved "+path, func() ([]byte, error) { return s.store.read(o.file) })
}

func (s *Saver) presentIndex(gitDir string) []byte {
	return s.index(gitDir, func() ([]byte, error) { return paths.ReadIn(gitDir, "index", gitrepo.MaxIndex) })
}

// index returns nil if there is none, and no bytes if it cannot be read.
func (s *Saver) index(key string, read func() ([]byte, error)) []byte {
	if data, known := s.indexes[key]; known {
		return data
	}
	data, err := read()
	if err != nil && !os.IsNotExist(err) {
		data = []byte{}
	}
	if s.indexes == nil {
		s.indexes = map[string][]byte{}
	}
	s.indexes[key] = data
	return data
}
