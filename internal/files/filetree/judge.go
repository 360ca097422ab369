package filetree

import (
	"bytes"
	"cmp"
	"io"
	"path"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A judge decides which of one folder's changes the policy forbids.
// It sees them all, as several harmless names together can make a git directory.
type judge struct {
	Folder
	content Content
	// made has, with their case folded, the names that the changes make.
	made map[string]bool
}

// Forbidden names, by path, the rule that stops each change that the policy forbids.
func (f Folder) Forbidden(changes []Change, content Content) map[string]cordon.Rule {
	stopped := map[string]cordon.Rule{}
	if f.Rules == nil {
		return stopped
	}
	j := judge{Folder: f, content: content, made: map[string]bool{}}
	for _, c := range changes {
		if !c.Removes() {
			j.made[gitrepo.Fold(c.After.Path)] = true
		}
	}
	for _, c := range changes {
		if rule := j.ruleAgainst(c); rule != "" {
			stopped[c.After.Path] = rule
		}
	}
	return stopped
}

// ruleAgainst is empty for a change that is allowed.
func (j judge) ruleAgainst(c Change) cordon.Rule {
	if paths.Ambiguous(c.After.Path) {
		return cordon.RuleProtected
	}
	target := path.Join(j.Path, c.After.Path)
	verdict := j.At(c.After.Path)
	if !verdict.WritesHost() && !j.isHarmlessEditOfGitConfig(target, c) {
		if c.After.Kind == Dir && j.Rules.LeadsToEntry(target) {
			return ""
		}
		return cmp.Or(verdict.WriteRule(), cordon.RuleOutside)
	}
	if j.redirectsGuardedName(target, c) || j.plantsForGit(c) {
		return cordon.RuleProtected
	}
	return ""
}

func (j judge) isHarmlessEditOfGitConfig(target string, c Change) bool {
	return j.Rules.OnlyGitProtects(target) && gitrepo.IsConfig(path.Base(target)) && j.isHarmlessConfig(c)
}

// redirectsGuardedName reports whether a symlink would carry a protected name below it to a place that is not.
func (j judge) redirectsGuardedName(target string, c Change) bool {
	return c.After.Kind == Link && slices.ContainsFunc(j.Rules.Below(target), access.Node.Guarded)
}

// plantsForGit reports whether a change gives a repository a hook or a setting that git would obey.
func (j judge) plantsForGit(c Change) bool {
	e := c.After
	if c.Removes() || j.opened(e.Path) {
		return false
	}
	dir := "."
	parts := strings.Split(e.Path, "/")
	for _, part := range parts[:len(parts)-1] {
		inner := path.Join(dir, part)
		if gitrepo.RoleOf(part) == gitrepo.RoleHooks && !j.opened(inner) && j.willBeGitDir(dir) {
			return e.Kind != Dir && !gitrepo.IsSample(e.Path)
		}
		dir = inner
	}
	switch gitrepo.RoleOf(path.Base(e.Path)) {
	case gitrepo.RoleDotGit:
		return e.Kind == Link || e.Size > 0 // it would send git to a directory that nobody has judged
	case gitrepo.RoleHooks:
		return e.Kind != Dir && j.willBeGitDir(dir)
	case gitrepo.RoleConfig:
		return j.willBeGitDir(dir) && !j.isHarmlessConfig(c)
	case gitrepo.RoleCommonDir:
		return j.willBeGitDir(dir)
	case gitrepo.RoleMarker:
		return j.willBeGitDir(dir) && j.hasDormantSettings(dir)
	default:
		return false
	}
}

// opened reports whether the policy names the path as writable.
func (j judge) opened(name string) bool { return j.Rules.Opened(path.Join(j.Path, name)) }

// willBeGitDir counts on no removal, as one can fail.
func (j judge) willBeGitDir(dir string) bool {
	return gitrepo.IsDotGit(dir) || gitrepo.HasMarkers(func(name string) bool {
		return j.made[gitrepo.Fold(path.Join(dir, name))] || paths.Exists(path.Join(j.Source, dir, name))
	})
}

// hasDormantSettings reports whether a plain directory has files that would come to life if it became a git directory.
func (j judge) hasDormantSettings(dir string) bool {
	onHost := path.Join(j.Source, dir)
	if gitrepo.IsDotGit(dir) || gitrepo.IsGitDir(onHost) {
		return false
	}
	return slices.ContainsFunc(append(gitrepo.SettingFiles(), "hooks"), func(name string) bool {
		return !paths.Absent(onHost + "/" + name)
	})
}

// isHarmlessConfig judges the content of a git config file. The bytes that are written later have the same hash.
func (j judge) isHarmlessConfig(c Change) bool {
	onHost := func(e Entry) (io.ReadCloser, error) { return j.Open(e.Path) }
	was, _ := readConfig(onHost, c.Before) // all of the new one is judged if the old one is unknown
	is, whole := readConfig(j.content, c.After)
	return whole && gitrepo.HarmlessChange(was, is, nil)
}

func readConfig(content Content, e Entry) (data []byte, whole bool) {
	if e.Kind != File || e.Size > gitrepo.MaxConfig {
		return nil, false
	}
	from, err := content(e)
	if err != nil {
		return nil, false
	}
	defer from.Close()
	var read bytes.Buffer
	if err := Copy(&read, from, e); err != nil {
		return nil, false
	}
	return read.Bytes(), true
}
