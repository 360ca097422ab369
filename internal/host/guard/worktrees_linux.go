package guard

import (
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/git/gitrepo"
)

// A linked worktree has a .git file that leads to its record, a directory in the repository's `worktrees`.
// The record's commondir leads on to the hooks and the config, and its config.worktree adds settings.
// Git has to write all three for a new worktree, so they get their names only through [Guard.Publish].

// A worktreePart is what a path is to the linked worktrees of the workspace's repository.
type worktreePart uint8

const (
	noPart worktreePart = iota
	pointerPart
	commonDirPart
	configPart
	// recordPart is a record, or the directory of all records.
	recordPart
	// standalonePart is a record's own hooks or config, which git obeys once commondir is gone.
	standalonePart
)

func (g *Guard) partAt(path string) worktreePart {
	if g.rules.Repo == nil {
		return noPart
	}
	part := g.partOfRecords(path)
	if part == noPart && gitrepo.IsDotGit(path) && g.isPointer(path) {
		part = pointerPart
	}
	if part == noPart || g.rules.Opened(path) || g.rules.Previewed(path) {
		return noPart
	}
	return part
}

func (g *Guard) records() string { return g.rules.Repo.Common + "/worktrees" }

func (g *Guard) partOfRecords(path string) worktreePart {
	common := g.rules.Repo.Common
	if !paths.Within(path, common) {
		return noPart
	}
	names := strings.Split(gitrepo.Fold(path[len(common):]), "/")[1:]
	switch {
	case len(names) == 0 || names[0] != "worktrees":
		return noPart
	case len(names) < 3:
		return recordPart
	case len(names) > 3:
		return noPart
	}
	switch names[2] {
	case "commondir":
		return commonDirPart
	case "config.worktree":
		return configPart
	case "config", "hooks":
		return standalonePart
	}
	return noPart
}

// isPointer reports whether a .git is a worktree's, or is about to be.
func (g *Guard) isPointer(dotGit string) bool {
	top := paths.Parent(dotGit)
	switch {
	case paths.IsDir(dotGit):
		return false
	case g.rules.WorktreeAround(top) == top:
		return true
	}
	return paths.Parent(gitrepo.Pointer(top)) == g.records() || g.rules.Repo.Claims(top)
}

// ForbidsInWorktree reports whether a change to a writable path would get round [Guard.Publish].
func (g *Guard) ForbidsInWorktree(change Change, makesDir bool, path string) bool {
	part := g.partAt(path)
	if part == noPart || change == Attributes {
		return false
	}
	// A call that is refused here may get past another time, and must then be swept.
	if part == pointerPart {
		g.watch(path)
	} else if part != recordPart {
		g.watch(paths.Parent(path))
	}
	switch {
	case part == recordPart:
		return change == Replace
	case part != pointerPart:
		return change != Remove
	case g.rules.WorktreeAround(path) == paths.Parent(path):
		return true // an agent's loses its .git only as a whole
	}
	// A record can outlast its worktree, and another repository be made in that place.
	return change != Remove && (change != Create || !makesDir)
}

// Publishes reports whether path is a file that [Guard.Publish] writes.
func (g *Guard) Publishes(path string) bool {
	name := filepath.Base(path)
	if name != gitrepo.Fold(name) || !g.rules.At(path).WritesHost() {
		return false
	}
	part := g.partAt(path)
	if part == noPart {
		return g.mustBePublished(path)
	}
	return part == pointerPart || part == commonDirPart || part == configPart
}

// MayPublish reports whether git would run nothing new with this content in such a file.
func (g *Guard) MayPublish(path string, before, content []byte) bool {
	dir := paths.Parent(path)
	switch g.partAt(path) {
	case pointerPart:
		text, ok := strings.CutPrefix(string(content), "gitdir: ")
		record := leadsStraightTo(dir, text)
		return ok && paths.Parent(record) == g.records() && paths.IsDir(record)
	case commonDirPart:
		return leadsStraightTo(dir, string(content)) == g.rules.Repo.Common
	case configPart:
		// Git starts it as a copy of the present worktree's.
		inherited, _ := read(g.rules.Repo.Dir + "/config.worktree")
		return g.harmless(path, before, content) || g.harmless(path, inherited, content)
	case noPart:
		return g.mayPublishNested(path, content)
	default:
		return false
	}
}

// leadsStraightTo returns where a pointer in dir leads, or "" if it takes a way that a symlink could turn.
func leadsStraightTo(dir, text string) string {
	text = strings.TrimSuffix(strings.TrimRight(text, "\r\n"), "/")
	target := text
	if !paths.IsAbs(text) {
		target = filepath.Join(dir, text)
	}
	if text != filepath.Clean(text) || gitrepo.Resolve(dir, text) != target {
		return ""
	}
	return target
}

// Publish gives a file content that [Guard.MayPublish], or that a person has allowed, in one step.
func (g *Guard) Publish(path string, mode uint32, content []byte) error {
	dir, err := paths.OpenDir(paths.Parent(path))
	if err != nil {
		return err
	}
	defer unix.Close(dir)
	if !gitrepo.IsConfig(filepath.Base(path)) {
		g.Naming(path)
		p, follows := pointerIn(path, content)
		if follows && !g.keepPointer(p) {
			return ErrHarmful
		}
	}
	return replace(dir, filepath.Base(path), mode, content)
}
