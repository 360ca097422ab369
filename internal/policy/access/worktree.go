package access

import (
	"path"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// ManagedHooksAround returns the hooks directory that holds path, if that is in the working tree, or "".
// A tool such as husky writes all the hooks there in one go, and a grant of one gives away as much as a grant of all.
func (r *Rules) ManagedHooksAround(path string) string {
	dir := r.Root(path)
	if dir == path || !r.OnlyGitProtects(dir) || !r.inWorkingTree(dir) {
		return ""
	}
	return dir
}

// inWorkingTree reports whether git could track path in the workspace's repository.
func (r *Rules) inWorkingTree(path string) bool {
	return r.Repo != nil && paths.Within(path, r.Repo.Top) && !paths.Within(path, r.Repo.Common)
}

// isInIndex goes by the name, so it also holds for a file with edits.
func (r *Rules) isInIndex(file string) bool {
	isFile := func(name string) bool { return r.Repo.Top+path.Clean("/"+name) == file }
	return r.inWorkingTree(file) && len(r.Repo.Entries(isFile)) > 0
}

// mayBeTracked also goes by the content, for an index whose names cannot be read.
func (r *Rules) mayBeTracked(file string) bool {
	return r.isInIndex(file) || r.inWorkingTree(file) && r.Repo.Staged()(file)
}

// HidesInWorkingTree reports whether path is hidden, in a place where git could track it.
func (r *Rules) HidesInWorkingTree(path string) bool {
	if !r.inWorkingTree(path) || r.IsMasked(path) {
		return false
	}
	v := r.At(path)
	return !v.Read && v.Rule == cordon.RuleHidden
}

// HiddenTracked returns the index's entries for the regular files that are hidden, by their absolute paths.
// It has none unless the command can read all of the index and the objects itself.
func (r *Rules) HiddenTracked() map[string]gitrepo.Entry {
	const typeMask, regular = 0o170000, 0o100000
	hides := func(n Node) bool { return r.HidesInWorkingTree(n.Path) && !paths.Absent(n.Path) }
	if !slices.ContainsFunc(r.Nodes, hides) || !r.showsAll(r.Repo.Common+"/objects") || !r.showsIndex() {
		return nil
	}
	absolute := func(name string) string { return r.Repo.Top + path.Clean("/"+name) }
	hidden := map[string]gitrepo.Entry{}
	for _, e := range r.Repo.Entries(func(name string) bool { return r.HidesInWorkingTree(absolute(name)) }) {
		if e.Stage == 0 && e.Stat.Mode&typeMask == regular {
			hidden[absolute(e.Path)] = e
		}
	}
	return hidden
}

func (r *Rules) showsIndex() bool { return r.At(paths.Canonical(r.Repo.Dir + "/index")).ShowsHost() }

func (r *Rules) showsAll(dir string) bool {
	return r.At(dir).ShowsHost() && !slices.ContainsFunc(r.Below(dir), func(n Node) bool { return !n.ShowsHost() })
}
