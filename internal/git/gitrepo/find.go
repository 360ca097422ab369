// Package gitrepo finds git directories and judges git settings, without running git.
package gitrepo

import (
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/base/paths"
)

// A Repo is the repository that a workspace belongs to.
type Repo struct {
	// Top is the top of the working tree.
	Top string
	// Common is the git directory that holds objects, hooks and config.
	Common string
	// Dir is this working tree's own git directory. It differs from Common in a
	// linked worktree.
	Dir string
}

// Find returns the repository that holds the directory dir, or nil. It stops below
// home, so that a repository of dot files is not handed to every project.
func Find(dir, home string) *Repo {
	for ; !paths.Within(home, dir); dir = paths.Parent(dir) {
		dotGit := paths.Join(dir, ".git")
		switch {
		case paths.IsDir(dotGit): // whole or not, as a command can take it apart and mend it
			return &Repo{Top: dir, Common: dotGit, Dir: dotGit}
		case paths.Exists(dotGit):
			return follow(dir)
		}
	}
	return nil
}

// CommonDirAt returns the git directory that holds the config of a working tree or a bare repository, or "".
func CommonDirAt(top string) string {
	dotGit := paths.Join(top, ".git")
	switch {
	case paths.IsDir(dotGit):
		return dotGit
	case IsGitDir(top):
		return top
	}
	repo := follow(top)
	if repo == nil {
		return ""
	}
	return repo.Common
}

// follow believes a .git file or symlink only if the git directory points back, since a
// command could have made it.
func follow(top string) *Repo {
	dir := Pointer(top)
	if dir == "" {
		return nil
	}
	if IsDetached(dir) && belongsTo(dir, top) {
		return &Repo{Top: top, Common: dir, Dir: dir}
	}
	if back, err := paths.ReadIn(dir, "gitdir", 4096); err == nil {
		// The position gives the common directory. The commondir file could be forged.
		common := paths.Parent(paths.Parent(dir))
		if filepath.Base(paths.Parent(dir)) == "worktrees" && paths.IsDir(common) &&
			Resolve(dir, string(back)) == paths.Join(top, ".git") {
			return &Repo{Top: top, Common: common, Dir: dir}
		}
		return nil
	}
	for _, s := range readSettings(paths.Join(dir, "config")) {
		if s.Name() == "core.worktree" && Resolve(dir, s.Value) == top {
			return &Repo{Top: top, Common: dir, Dir: dir}
		}
	}
	return nil
}

// Pointer returns the directory that the .git file or symlink in top names, or "".
func Pointer(top string) string {
	if target := linkedDir(top); target != "" {
		return target
	}
	data, err := paths.ReadIn(top, ".git", 4096)
	target, ok := strings.CutPrefix(string(data), "gitdir: ")
	if err != nil || !ok {
		return ""
	}
	return Resolve(top, target)
}

// linkedDir returns the directory that the .git in top is a symlink to, or "".
func linkedDir(top string) string {
	target, err := os.Readlink(paths.Join(top, ".git"))
	if err != nil || strings.ContainsAny(target, "\r\n") {
		return ""
	}
	dir := Resolve(top, filepath.ToSlash(target))
	if !paths.IsDir(dir) {
		return ""
	}
	return dir
}

// Siblings returns the tops of the repository's other working trees. Each points to it and is pointed back to.
func (r *Repo) Siblings(home string) (tops []string) {
	claimed := []string{paths.Parent(r.Common)}
	for _, dir := range entriesOf(r.Common + "/worktrees") {
		back, err := paths.ReadIn(dir, "gitdir", 4096)
		if dotGit := Resolve(dir, string(back)); err == nil && dotGit != "" {
			claimed = append(claimed, paths.Parent(dotGit))
		}
	}
	return slices.DeleteFunc(claimed, func(top string) bool {
		if top == r.Top {
			return true
		}
		other := Find(top, home)
		return other == nil || other.Top != top || other.Common != r.Common
	})
}

// Claims reports whether the repository has a record of a worktree at top, which may be gone or not made yet.
func (r *Repo) Claims(top string) bool {
	return slices.ContainsFunc(entriesOf(r.Common+"/worktrees"), func(dir string) bool {
		back, err := paths.ReadIn(dir, "gitdir", 4096)
		return err == nil && Resolve(dir, string(back)) == paths.Join(top, ".git")
	})
}

// CommonDir returns the directory that the commondir file in dir names, or "".
func CommonDir(dir string) string {
	data, err := paths.ReadIn(dir, "commondir", 4096)
	if err != nil {
		return ""
	}
	return Resolve(dir, string(data))
}

// Resolve returns the directory that a pointer in base leads git to, or "" if that is in doubt.
func Resolve(base, path string) string {
	path = strings.TrimRight(path, "\r\n")
	if !paths.IsAbs(path) {
		path = base + "/" + path
	}
	// Git would read less of it, or find its own directories under /proc.
	resolved, links, _ := new(paths.Resolver).Resolve(path)
	inProc := func(link paths.Link) bool { return paths.Within(link.Path, "/proc") }
	if strings.ContainsRune(path, 0) || slices.ContainsFunc(links, inProc) {
		return ""
	}
	return resolved
}

// IsGitDir reports whether git would take hooks or settings from dir.
func IsGitDir(dir string) bool {
	return HasMarkers(func(name string) bool { return paths.Exists(dir + "/" + name) })
}

func readSettings(path string) []Setting {
	path = paths.Canonical(path)
	data, _ := paths.ReadIn(paths.Parent(path), filepath.Base(path), MaxConfig)
	settings, _ := ParseConfig(data)
	return settings
}

// Obeyed lists the paths, present or not, from which git takes programs to run
// or settings for this repository.
func (r *Repo) Obeyed(person account.Account) []string {
	home := person.Home()
	configs := []string{r.Common + "/config", r.Dir + "/config.worktree"}
	obeyed := append([]string{r.Common + "/hooks", r.Common + "/commondir"}, configs...)
	if r.Dir != r.Common {
		obeyed = append(obeyed, r.Dir+"/commondir", r.Dir+"/gitdir")
	}
	switch dotGit := paths.Join(r.Top, ".git"); {
	case r.Dir == dotGit:
	case linkedDir(r.Top) != "":
		obeyed = append(obeyed, dotGit+"/config") // git obeys the symlink, and not all that it leads to
	default:
		obeyed = append(obeyed, dotGit)
	}
	configs = append(configs, usualUserConfigs(person)...)
	for i := 0; i < min(len(configs), maxConfigs); i++ {
		for _, s := range readSettings(configs[i]) {
			switch {
			case s.Value == "":
			case s.Name() == "core.hookspath":
				obeyed = append(obeyed, paths.Expand(s.Value, home, r.Top))
			case s.isInclude():
				included := paths.Expand(s.Value, home, paths.Parent(configs[i]))
				obeyed, configs = append(obeyed, included), append(configs, included)
			}
		}
	}
	return obeyed
}
