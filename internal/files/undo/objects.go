package undo

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// Git writes no object that it has already. So a commit, a branch or an index that somebody else has
// made since may need one that a run wrote, and no file of the run's shows that.

// objectsDirOf returns the directory "objects" around a loose object, a pack, or the directory of either.
func objectsDirOf(path string) (dir string, isObject bool) {
	const objects = "/objects/"
	at := strings.LastIndex(path, objects)
	if at < 0 {
		return "", false
	}
	isHex := func(text string) bool { return strings.Trim(text, "0123456789abcdef") == "" }
	group, name, _ := strings.Cut(path[at+len(objects):], "/")
	if group == "pack" {
		isObject = name == "" || strings.HasPrefix(name, "pack-")
	} else {
		isGroupOrFile := name == "" || len(name) >= 38
		isObject = len(group) == 2 && isHex(group+name) && isGroupOrFile
	}
	return path[:at+len(objects)-1], isObject
}

// spareObjects takes no object out of a repository that others have worked in, and puts none back that it has.
func (s *Span) spareObjects(undo bool) {
	byDir := map[string][]filetree.Change{}
	for path, c := range s.changes {
		if dir, isObject := objectsDirOf(path); isObject {
			byDir[dir] = append(byDir[dir], c)
		}
	}
	for dir, changes := range byDir {
		_, replaced := s.changes[dir]
		if replaced || !isRepository(paths.Parent(dir)) {
			continue
		}
		inUse := s.othersWorkedIn(paths.Parent(dir), changes)
		for _, c := range changes {
			wanted := c.After
			if undo {
				wanted = c.Before
			}
			_, err := os.Lstat(wanted.Path)
			isThere, isWanted := err == nil, wanted.Kind != ""
			switch {
			case !c.Adds() && !c.Removes():
			case isThere == isWanted, isThere && inUse:
				delete(s.changes, wanted.Path)
			}
		}
	}
}

func isRepository(dir string) bool { return gitrepo.IsDotGit(dir) || gitrepo.IsGitDir(dir) }

// othersWorkedIn reports whether any file of a git directory was written since the span began, other than by it.
func (s *Span) othersWorkedIn(gitDir string, objects []filetree.Change) (worked bool) {
	for _, c := range objects {
		if c.After.Kind == filetree.File && strings.HasPrefix(c.After.Sum, unknownSum) {
			return true // git has touched it, to say that it is needed again
		}
	}
	for path, c := range s.changes {
		modified := time.Unix(0, c.Before.Modified)
		wasNew := c.Before.Kind == filetree.File && modified.After(s.began)
		if wasNew && paths.Within(path, gitDir) && !s.onlyTouched(path, modified) {
			return true
		}
	}
	_ = filepath.WalkDir(gitDir, func(path string, entry fs.DirEntry, err error) error {
		path = filepath.ToSlash(path)
		var info fs.FileInfo
		if err == nil {
			info, err = entry.Info()
		}
		isNew := err != nil || info.ModTime().After(s.began)
		isDir := err == nil && entry.IsDir()
		_, isObject := objectsDirOf(path)
		_, ours := s.changes[path]
		switch {
		case isDir && isObject && !isNew:
			return fs.SkipDir
		case isDir, ours, !isNew:
			return nil
		case err == nil && s.onlyTouched(path, info.ModTime()):
			return nil
		}
		worked = true
		return fs.SkipAll
	})
	return worked
}

// onlyTouched reports whether it was one of the runs that gave a file its time. Git does that to each object that it
// would write again. Whoever else wrote one just then has left a ref or an index as well, or has no use for it.
func (s *Span) onlyTouched(path string, modified time.Time) bool {
	_, isObject := objectsDirOf(path)
	for _, part := range s.parts {
		during := modified.After(part.Began) && modified.Before(part.Ended)
		if isObject && during || part.Rewritten[path] == modified.UnixNano() {
			return true
		}
	}
	return false
}
