package broker

import (
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/fileview"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// needsOf says what a denied edit, and the steps that are sure to follow it, must be granted.
// A person may be asked for just this while the call waits.
func needsOf(view *fileview.View, r *request, e edit) []access.Need {
	need := access.Need{Op: cordon.OpWrite, Path: e.Path}
	at := func(path string) access.Need { return access.Need{Op: need.Op, Path: path, Folder: need.Folder} }
	if needs := needsToRemoveWorktree(view, r, e); needs != nil {
		return needs
	}
	if e.change == guard.Remove && r.Path().Dir != unix.AT_FDCWD {
		// One step in removing a tree.
		if top := removedTree(view, r, e.Path); top != "" {
			return []access.Need{at(top)}
		}
		need.Folder = true
	}
	if hooks := view.Rules().ManagedHooksAround(e.Path); hooks != "" {
		return []access.Need{{Op: need.Op, Path: hooks}}
	}
	dir := paths.Parent(e.Path)
	locked, isLock := strings.CutSuffix(e.Path, ".lock")
	switch {
	case (e.special || e.Is(unix.S_IFLNK)) && !view.Rules().At(dir).WritesHost():
		return []access.Need{{Op: need.Op, Path: dir}}
	case e.Is(unix.S_IFLNK):
		return nil // a policy's path stands for what a symlink leads to
	case e.exclusive && isLock:
		need.Folder = true
		if paths.StampOf(locked).Is(unix.S_IFREG) || paths.Absent(locked) && !e.makesDir {
			return []access.Need{need, at(locked)}
		}
	case e.makesName() && looksTemporary(filepath.Base(e.Path), e.exclusive, e.private):
		need.Passing = true
	case e.makesName() && looksUnique(filepath.Base(e.Path)):
		need.Folder = true
	case !e.makesDir && companionOf(e.Path) != "":
		return []access.Need{need, at(companionOf(e.Path))}
	case !e.exclusive && r.how.Has(unix.O_RDWR) && slices.Contains([]string{".db", ".sqlite", ".sqlite3"}, filepath.Ext(e.Path)):
		return []access.Need{need, at(e.Path + "-journal"), at(e.Path + "-wal"), at(e.Path + "-shm")}
	}
	return []access.Need{need}
}

// needsToRemoveWorktree names at once all that is protected in a worktree, as git and rm would meet it name by name.
func needsToRemoveWorktree(view *fileview.View, r *request, e edit) (needs []access.Need) {
	rules := view.Rules()
	if e.change != guard.Remove || rules.Repo == nil {
		return nil
	}
	top, record := rules.WorktreeAround(e.Path), paths.Parent(e.Path)
	isRecord := paths.Parent(record) == rules.Repo.Common+"/worktrees"
	switch {
	case top != "" && removesWorktree(view, r, top):
		return []access.Need{{Op: cordon.OpWrite, Path: paths.Parent(top)}}
	case isRecord && gitCommand(r.Caller()) == "worktree":
		for _, node := range rules.Below(record) {
			if node.Guarded() && paths.Exists(node.Path) {
				needs = append(needs, access.Need{Op: cordon.OpWrite, Path: node.Path})
			}
		}
	}
	return needs
}

func removesWorktree(view *fileview.View, r *request, top string) bool {
	return gitCommand(r.Caller()) == "worktree" || isToldToRemove(view, r, top)
}

func isToldToRemove(view *fileview.View, r *request, dir string) bool {
	return r.Caller().Programs()[0] == "rm" && slices.ContainsFunc(r.Caller().Arguments(), func(arg string) bool {
		p := view.Resolve(&r.Request, unix.AT_FDCWD, arg, false)
		return p != nil && arg != "" && p.Path == dir
	})
}

// removedTree returns the directory that rm was told to remove, or "". It gives up on a
// directory at its first failure there, so the calls never show the top.
func removedTree(view *fileview.View, r *request, path string) (top string) {
	if r.Caller().Programs()[0] != "rm" {
		return ""
	}
	rules := view.Rules()
	for _, arg := range r.Caller().Arguments() {
		p := view.Resolve(&r.Request, unix.AT_FDCWD, arg, false)
		if p == nil || arg == "" || !p.Is(unix.S_IFDIR) {
			continue
		}
		if !paths.Within(path, p.Path) || len(p.Path) <= len(top) {
			continue
		}
		if rules.Root(p.Path) == rules.Root(path) && !p.WritesHost() && rules.Grantable(cordon.OpWrite, p.Path) {
			top = p.Path
		}
	}
	return top
}
