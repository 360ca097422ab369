package guard

import (
	"crypto/rand"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const asideSuffix = ".set-aside-"

func (g *Guard) sweepRepos() { g.sweepReposAt(slices.Sorted(maps.Keys(g.repos))) }

func (g *Guard) sweepReposAt(dirs []string) {
	var unlocked modes
	defer unlocked.restore()
	for _, dir := range dirs {
		unlocked.open(g.rules, dir+"/hooks")
		if paths.IsDir(dir) && gitrepo.IsGitDir(dir) {
			g.sweepGitDir(dir)
		}
	}
	// Pointers last, so that they are judged by what is left at their other end.
	for _, dir := range dirs {
		switch {
		case gitrepo.IsDotGit(dir) && !paths.IsDir(dir):
			g.sweep(dir, "", g.acceptsPointer)
		case paths.IsDir(dir) && gitrepo.IsGitDir(dir):
			g.sweep(dir, "commondir", func(string) bool { return g.trusts(gitrepo.CommonDir(dir)) })
		}
	}
}

func (g *Guard) sweepGitDir(dir string) {
	if !g.rules.Opened(dir + "/hooks") {
		for _, hook := range hooksOf(dir) {
			g.sweep(dir, hook, func(string) bool { return false })
		}
	}
	for _, name := range []string{"config", "config.worktree"} {
		g.sweep(dir, name, func(path string) bool { return g.acceptsConfig(path, g.repos[dir].contents[name]) })
	}
}

func (g *Guard) acceptsConfig(path string, before []byte) bool {
	if paths.IsDir(path) {
		return true
	}
	now, ok := readSoleName(path)
	return ok && g.harmless(path, before, now)
}

// readSoleName fails for a file with a second name, which would let a later run edit it unseen.
func readSoleName(path string) (content []byte, ok bool) {
	var stat unix.Stat_t
	content, err := read(path)
	return content, err == nil && unix.Lstat(path, &stat) == nil && stat.Nlink == 1
}

// acceptsPointer judges a .git that is no directory.
func (g *Guard) acceptsPointer(path string) bool {
	if gitrepo.MayStray(paths.Parent(path)) {
		return false
	}
	stamp := paths.StampOf(path)
	if stamp.Is(unix.S_IFLNK) {
		target, _ := os.Readlink(path)
		return g.mayPointTo(gitrepo.Resolve(paths.Parent(path), target))
	}
	// Some tools leave an empty one, to keep git out of a directory.
	if stamp.Is(unix.S_IFREG) && stamp.Size == 0 {
		return true
	}
	return g.mayPointTo(gitrepo.Pointer(paths.Parent(path)))
}

// mayPointTo is false of a git directory that the command cannot write, and that a later run might be given.
// The command could have moved the files that tie it to its working tree.
func (g *Guard) mayPointTo(dir string) bool {
	if gitrepo.IsDetached(dir) && !g.rules.ChangesHost(dir) {
		return false
	}
	return g.trusts(dir)
}

// sweep sets a file aside if the command has changed it and it is not acceptable as it is now.
func (g *Guard) sweep(dir, name string, acceptable func(path string) bool) {
	path, before := filepath.Join(dir, name), g.repos[dir]
	now := paths.StampOf(path)
	if !now.Exists() || now == before.stamps[name] {
		return
	}
	if !g.rules.ChangesHost(path) || g.rules.Opened(path) {
		return
	}
	if g.blames(dir, name) && !acceptable(path) {
		g.setAside(path, before.contents[name])
	}
}

// trusts reports whether a new pointer may send git to this directory, which is ""
// if the pointer could not be read.
func (g *Guard) trusts(dir string) bool {
	if !g.trustsContent(dir) {
		return false
	}
	return paths.Absent(dir+"/commondir") || g.trustsContent(gitrepo.CommonDir(dir))
}

// trustsContent reports whether a directory has nothing for git to run, or has been guarded as a git directory.
func (g *Guard) trustsContent(dir string) bool {
	if dir == "" || !g.rules.At(dir).ShowsHost() {
		return false
	}
	return g.plain(dir) || g.inGitDir(dir) && gitrepo.IsGitDir(dir)
}

// plain reports whether a directory has no hook and only harmless settings.
func (g *Guard) plain(dir string) bool {
	for _, path := range []string{dir + "/config", dir + "/config.worktree"} {
		config, err := read(path)
		if !paths.Absent(path) && (err != nil || !g.harmless(path, nil, config)) {
			return false
		}
	}
	return len(hooksOf(dir)) == 0
}

// setAside renames a file and puts back the content that it had, if it had any.
// The new name is empty in the report if the file could not be moved.
func (g *Guard) setAside(path string, former []byte) {
	dir, err := paths.OpenDir(paths.Parent(path))
	if err != nil {
		return // a symlink on the way, so the file is somewhere else
	}
	defer unix.Close(dir)
	name := filepath.Base(path)
	moved := name[:min(len(name), 200)] + asideSuffix + strings.ToLower(rand.Text()[:8])
	if unix.Renameat(dir, name, dir, moved) != nil {
		g.aside = append(g.aside, Aside{Path: path})
		return
	}
	g.aside = append(g.aside, Aside{Path: path, MovedTo: paths.Parent(path) + "/" + moved})
	if len(former) > 0 {
		_ = replace(dir, name, 0o644, former) // the report shows where the rest is
	}
}

// modes remembers directories that were opened up because a command can take away
// the owner's own access, to hide what is in them from the sweep.
type modes []func()

func (m *modes) open(rules *access.Rules, dir string) {
	if dir == "/" || !rules.ChangesHost(dir) {
		return
	}
	m.open(rules, paths.Parent(dir))
	if stamp := paths.StampOf(dir); stamp.Is(unix.S_IFDIR) && stamp.Mode&0o700 != 0o700 {
		chmod(dir, stamp.Mode|0o700)
		*m = append(*m, func() { chmod(dir, stamp.Mode) })
	}
}

func (m *modes) restore() {
	for _, undo := range slices.Backward(*m) {
		undo()
	}
}

func chmod(dir string, mode uint32) {
	if fd, err := paths.OpenDir(dir); err == nil {
		_ = unix.Chmod("/proc/self/fd/"+strconv.Itoa(fd), mode&0o7777) // not ours, so not the command's doing
		_ = unix.Close(fd)
	}
}
