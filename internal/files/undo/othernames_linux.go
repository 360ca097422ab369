package undo

import (
	"cmp"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// A file that is changed in place changes under all its names, and only a search can find those.
// This is the one case in which a run walks the workspace.

type search struct {
	*survey
	// missing counts the names of each file that are still to be found.
	missing map[inode]uint64
	looked  int
}

func (v *survey) findOtherNames() {
	s := search{survey: v, missing: map[inode]uint64{}}
	for id, f := range v.shared {
		if f.altered && !wasOnlyOpened(f) {
			s.missing[id] = f.stat.links
		}
	}
	if len(s.missing) == 0 {
		return
	}
	named := map[inode]string{}
	for path, o := range v.before {
		if id := o.file.stat.id(); s.missing[id] > 0 && v.shared[id] == o.file {
			named[id] = path
			s.found(id)
		}
	}
	for _, f := range v.after {
		if old := v.shared[f.stat.id()]; old != nil && old.stat == f.stat {
			delete(s.missing, f.stat.id()) // it was only opened
		}
	}
	if len(s.missing) == 0 {
		return
	}
	top, err := paths.OpenDir(v.Saving.Workspace)
	if err != nil {
		return
	}
	defer unix.Close(top)
	s.walk(top, v.Saving.Workspace)
	for id := range s.missing {
		if named[id] != "" {
			v.dropped = append(v.dropped, "other names of "+display(named[id], v.Saving.Workspace))
		}
	}
}

func wasOnlyOpened(f *file) bool {
	return f.writtenAt != "" && Name{Path: f.writtenAt}.stat() == f.stat && !isInMemory(f.writtenAt)
}

func (s *search) found(id inode) {
	s.missing[id]--
	if s.missing[id] == 0 {
		delete(s.missing, id)
	}
}

func (s *search) walk(dir int, path string) {
	if len(s.missing) == 0 {
		return
	}
	if s.looked > maxSurveyed {
		s.problem = cmp.Or(s.problem, "it changed a hard link, and the workspace is too large to search for the others")
		return
	}
	defer regain(dir, unix.S_IFDIR, unix.S_IRUSR|unix.S_IXUSR)()
	if unix.Faccessat(dir, ".", unix.R_OK|unix.X_OK, 0) != nil {
		return // another user's
	}
	for _, name := range s.list(dir, path) {
		s.looked++
		s.visit(dir, name, path+"/"+name)
	}
}

func (s *search) visit(dir int, name, path string) {
	now, _ := s.lstat(dir, name, path)
	if now.isFile() && s.missing[now.id()] > 0 && s.isUntouched(path) {
		at := place{path: path, origin: path, first: uint64(time.Now().UnixNano())}
		s.add(dir, name, path, &found{stat: now, holds: s.addUntouched(at, now), first: at.first, last: at.first})
		s.found(now.id())
	}
	if !now.isDir() || s.isRebuildable(path, path) {
		return
	}
	inner, err := unix.Openat(dir, name, unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err == nil {
		s.walk(inner, path)
		_ = unix.Close(inner)
	}
}

// isUntouched reports whether a name and its directory are where they were before the run.
func (s *search) isUntouched(path string) bool {
	if s.before[path] != nil || s.after[path] != nil {
		return false
	}
	dir := s.after[paths.Parent(path)]
	return dir == nil || dir.holds != nil && dir.holds.path == paths.Parent(path)
}
