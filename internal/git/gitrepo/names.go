package gitrepo

import (
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"
)

// This file is the one model of which names git obeys. Letter case never makes a name safe:
// the file system may ignore it. The functions take clean paths, with slashes.

// A Role is what git makes of a name.
type Role uint8

// The roles. All but RoleDotGit apply only to a name directly in a git directory.
const (
	RoleNone      Role = iota
	RoleDotGit         // .git: a git directory, or a pointer to one
	RoleMarker         // HEAD, objects and refs, which together make a directory a git directory
	RoleCommonDir      // commondir, which sends git to another directory for hooks and config
	RoleHooks          // the hooks directory
	RoleConfig         // config and config.worktree
)

// RoleOf returns the role of one path component, in any letter case.
func RoleOf(name string) Role {
	switch Fold(name) {
	case ".git":
		return RoleDotGit
	case "head", "objects", "refs":
		return RoleMarker
	case "commondir":
		return RoleCommonDir
	case "hooks":
		return RoleHooks
	case "config", "config.worktree":
		return RoleConfig
	}
	return RoleNone
}

// Fold returns a name in lower case. It also replaces the characters that a
// case-insensitive file system takes for letters of git's names.
func Fold(name string) string {
	for i := range len(name) {
		if name[i] >= utf8.RuneSelf {
			// Upper case first, as the long s has no lower case but its own.
			return strings.ReplaceAll(strings.ToLower(strings.ToUpper(name)), "\ufb01", "fi")
		}
	}
	return strings.ToLower(name)
}

// IsConfig reports whether name is that of a config file, exactly as git spells it.
// It is for exceptions, such as allowing a harmless edit. To protect a name, use [RoleOf].
func IsConfig(name string) bool { return name == "config" || name == "config.worktree" }

// SettingFiles returns the names in a git directory of the files that git obeys, hooks apart.
func SettingFiles() []string { return []string{"config", "config.worktree", "commondir"} }

// IsSample reports whether a file in a hooks directory is an example, which git never runs.
func IsSample(hook string) bool { return strings.HasSuffix(hook, ".sample") }

// IsDotGit reports whether the last component of a path is .git.
func IsDotGit(file string) bool { return RoleOf(filepath.Base(file)) == RoleDotGit }

// InDotGit reports whether any component of a path is .git.
func InDotGit(file string) bool { return strings.Contains("/"+Fold(file)+"/", "/.git/") }

// HasMarkers reports whether git takes a directory for a git directory, given a test for the names in it.
func HasMarkers(has func(name string) bool) bool {
	if !has("HEAD") {
		return false
	}
	return has("commondir") || has("objects") && has("refs")
}

// Obeys reports whether a path is a hooks directory or anything in one, a config file or a commondir
// file: of a .git directory, or of a submodule or a worktree in one. It goes by the path alone,
// so it does not know a git directory of another name. [IsGitDir] does.
func Obeys(file string) bool { return roleOfPath(file) != RoleNone }

// IsHook reports whether a path lies in a hooks directory that git [Obeys], and is no sample.
func IsHook(file string) bool { return roleOfPath(path.Dir(file)) == RoleHooks && !IsSample(file) }

// roleOfPath returns RoleHooks, RoleConfig, RoleCommonDir or RoleNone.
func roleOfPath(file string) Role {
	if !InDotGit(file) {
		return RoleNone
	}
	parts := strings.Split(Fold(file), "/")
	for i, part := range parts {
		role := RoleOf(part)
		isSetting := (role == RoleConfig || role == RoleCommonDir) && i == len(parts)-1
		if (role == RoleHooks || isSetting) && namesGitDir(parts[:i]) {
			return role
		}
	}
	return RoleNone
}

// namesGitDir reports whether folded components can lead to a git directory.
// A submodule's name may have slashes, so any depth below .git/modules counts.
func namesGitDir(parts []string) bool {
	for i, part := range parts {
		below := parts[i+1:]
		if part != ".git" {
			continue
		}
		if len(below) == 0 {
			return true
		}
		if len(below) > 1 && slices.Contains([]string{"modules", "worktrees"}, below[0]) {
			return true
		}
	}
	return false
}
