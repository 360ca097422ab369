package guard

import (
	"os"
	"path/filepath"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// A Change is what a call does to a path.
type Change uint8

// The changes.
const (
	Create     Change = iota // a new, empty file or directory
	Replace                  // a name for something that is already filled: a link or a rename
	Modify                   // content
	Attributes               // mode, owner, times
	Remove
)

// maxWatched bounds the bytes held for possible repositories. Past it the names
// that make a repository are refused.
const maxWatched = 12 << 20

// entrySize is about what a map spends on a key besides its text.
const entrySize = 96

// A baseline is a git directory before the command touched it. It is empty for a
// directory that was not one yet.
type baseline struct {
	// stamps and contents are by path below the directory, and "" is a .git file.
	stamps   map[string]paths.Stamp
	contents map[string][]byte
	// taken is zero if the command may have brought everything that is there.
	taken int64
	// touched has the names that the command was allowed to make or change.
	touched map[string]bool
}

// anyHook stands in touched for a hooks directory that came whole.
const anyHook = "hooks/"

// Forbids reports whether a change to a writable path would plant a hook or a
// setting in a repository. It must see every change, to know what to sweep.
func (g *Guard) Forbids(change Change, path string) bool {
	var around []string
	for end := 0; end < len(path); {
		dir := path[:end]
		name, _, _ := strings.Cut(path[end+1:], "/")
		end += 1 + len(name)
		role := gitrepo.RoleOf(name)
		if role == gitrepo.RoleNone {
			continue
		}
		if role == gitrepo.RoleDotGit {
			dir = path[:end]
		}
		if dir == "" || !g.rules.At(dir).WritesHost() {
			continue
		}
		// The rest of a preview is judged when the run has ended.
		if g.rules.Previewed(dir) && (role != gitrepo.RoleHooks || !gitrepo.IsDotGit(dir)) {
			continue
		}
		if !g.rules.Previewed(dir) && !g.watch(dir) {
			return true
		}
		if obeyed(role, path[end:], change) && !g.opened(path, path[:end]) && g.isOrWillBeGitDir(dir) {
			return true
		}
		around = append(around, dir)
	}
	for _, dir := range around {
		g.noteTouch(g.repos[dir], change, strings.TrimPrefix(path[len(dir):], "/"))
	}
	return false
}

// opened reports whether the policy lifts git's protection from a path, or from the obeyed name that leads to it.
func (g *Guard) opened(path, name string) bool { return g.rules.Opened(path) || g.rules.Opened(name) }

// isOrWillBeGitDir also counts a .git that is not whole, as a command can complete it later.
func (g *Guard) isOrWillBeGitDir(dir string) bool { return gitrepo.IsDotGit(dir) || g.isLive(dir) }

// noteTouch records an allowed change to a path below a possible git directory.
func (g *Guard) noteTouch(b *baseline, change Change, name string) {
	name = gitrepo.Fold(name)
	if name == "hooks" && change == Replace {
		name = anyHook
	}
	if change == Remove || !isSwept(name) {
		return
	}
	if b == nil || b.touched[name] {
		return
	}
	if g.watched >= maxWatched {
		b.taken = 0
		return
	}
	if b.touched == nil {
		b.touched = map[string]bool{}
	}
	b.touched[name] = true
	g.watched += entrySize + len(name)
}

// isSwept reports whether the sweep looks at this name below a git directory.
func isSwept(name string) bool {
	hook, inHooks := strings.CutPrefix(name, "hooks/")
	if inHooks {
		return !inert(hook) && !strings.Contains(hook, "/")
	}
	return name == "" || name == "commondir" || gitrepo.IsConfig(name)
}

// blames reports whether a change to a name below a git directory may be the command's doing.
func (g *Guard) blames(dir, name string) bool {
	b, path := g.repos[dir], filepath.Join(dir, name)
	switch {
	case b.taken == 0 || b.touched[gitrepo.Fold(name)]:
		return true
	case b.touched[anyHook] && strings.HasPrefix(name, "hooks"):
		return true
	// An earlier run may have prepared it, in a directory that was no repository then.
	case b.stamps == nil && lifeOf(path).born < b.taken:
		return true
	}
	return g.mayHaveChanged(path, b.stamps[name], b.taken)
}

// Protects reports whether path is a hook or a config file of a repository in a
// writable place.
func Protects(rules *access.Rules, path string) bool { return New(rules, nil).Forbids(Modify, path) }

// obeyed says which changes to a name, or to rest below it, a git directory must not
// get. A new config file is for [Guard.ForbidsWriting].
func obeyed(role gitrepo.Role, rest string, change Change) bool {
	switch {
	case change == Remove:
		return false
	case role == gitrepo.RoleHooks && rest == "":
		return change == Replace
	case role == gitrepo.RoleHooks:
		return !inert(rest)
	}
	return role == gitrepo.RoleConfig && (change == Modify || change == Replace)
}

func inert(hook string) bool {
	return gitrepo.IsSample(hook) || strings.Contains(filepath.Base(hook), asideSuffix)
}

func (g *Guard) watch(dir string) bool {
	if g.repos[dir] == nil && g.watched < maxWatched {
		taken := time.Now().UnixNano()
		before := snapshot(dir)
		before.taken = taken
		g.keep(dir, before)
		for name := range before.stamps {
			g.watched += entrySize + len(name) + len(before.contents[name])
		}
	}
	return g.repos[dir] != nil
}

func (g *Guard) keep(dir string, before *baseline) {
	if g.repos[dir] == nil {
		g.watched += entrySize + len(dir)
	}
	g.repos[dir] = before
}

func snapshot(dir string) *baseline {
	var names []string
	switch stamp := paths.StampOf(dir); {
	case stamp.Is(unix.S_IFDIR) && gitrepo.IsGitDir(dir):
		names = append(hooksOf(dir), gitrepo.SettingFiles()...)
	case stamp.Exists() && !stamp.Is(unix.S_IFDIR):
		names = []string{""}
	default:
		return &baseline{}
	}
	b := &baseline{stamps: map[string]paths.Stamp{}, contents: map[string][]byte{}}
	for _, name := range names {
		path := filepath.Join(dir, name)
		b.stamps[name] = paths.StampOf(path)
		if !strings.HasPrefix(name, "hooks") {
			b.contents[name], _ = read(path)
		}
	}
	return b
}

// hooksOf lists the hooks that git would run, or the directory itself if it is a symlink.
func hooksOf(dir string) []string {
	if paths.StampOf(dir + "/hooks").Is(unix.S_IFLNK) {
		return []string{"hooks"}
	}
	if !paths.IsDir(dir + "/hooks") {
		return nil
	}
	var hooks []string
	entries, _ := os.ReadDir(dir + "/hooks")
	for _, entry := range entries {
		if !inert(entry.Name()) {
			hooks = append(hooks, "hooks/"+entry.Name())
		}
	}
	return hooks
}

// Moving must come before a directory is renamed, so that its repositories keep
// their baselines. The rename must be refused if it returns false.
func (g *Guard) Moving(from, to string) bool {
	var moved []string // as paths below both
	for dir := range g.repos {
		if paths.Within(dir, from) {
			moved = append(moved, dir[len(from):])
		} else if paths.Within(dir, to) {
			moved = append(moved, dir[len(to):])
		}
	}
	for _, rest := range moved {
		if b := g.repos[to+rest]; b != nil && !g.rules.At(from).WritesHost() {
			b.taken = 0
		}
		if paths.Absent(from+rest) || !g.rules.At(from).WritesHost() {
			continue
		}
		if !g.watch(from+rest) || g.watched >= maxWatched {
			return false
		}
		g.keep(to+rest, g.repos[from+rest])
	}
	// A bare repository can come with a checkout, hooks and all. Git only starts
	// to obey it under this name.
	if gitrepo.IsDotGit(to) && !gitrepo.IsDotGit(from) && !g.rules.Previewed(to) {
		g.keep(to, &baseline{})
	}
	for i, aside := range g.aside {
		g.aside[i] = Aside{rebase(aside.Path, from, to), rebase(aside.MovedTo, from, to)}
	}
	return g.movePointers(from, to)
}
