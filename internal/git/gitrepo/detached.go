package gitrepo

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// maxCompared bounds the files of an index that are looked for in a working tree.
const maxCompared = 512

// IsDetached reports whether dir is a git directory that does not name its working tree, by its place or in a file.
// Moving .git away and leaving a symlink makes one, and so does `git init --separate-git-dir`.
func IsDetached(dir string) bool {
	if dir == "" || IsDotGit(dir) || !IsGitDir(dir) {
		return false
	}
	namesTree := func(s Setting) bool { return s.Name() == "core.worktree" }
	return paths.Absent(dir+"/commondir") && !slices.ContainsFunc(readSettings(dir+"/config"), namesTree)
}

// belongsTo reports whether a detached git directory is that of the working tree at top.
// One inside that tree opens nothing new. Any other points back through its index, which has the inodes
// of the files that git read. A command can copy another project's files, but not their inodes.
func belongsTo(dir, top string) bool {
	if paths.Within(dir, top) {
		return dir != top
	}
	if !pointsDirectly(top, dir) {
		return false
	}
	tree, err := os.OpenRoot(top)
	if err != nil {
		return false
	}
	defer tree.Close()
	count := 0
	entries := (&Repo{Dir: dir}).Entries(func(string) bool {
		count++
		return count <= maxCompared
	})
	return !paths.Within(top, dir) && slices.ContainsFunc(entries, func(e Entry) bool { return e.isOf(tree) })
}

// pointsDirectly reports whether the .git in top can have led only to dir since it was made, or is one that no
// command may make. A command could turn a symlink on the way, or move the directory that a relative path starts at.
func pointsDirectly(top, dir string) bool {
	target := pointerText(top)
	if !paths.IsAbs(target) {
		if !MayStray(top) {
			return false
		}
		target = top + "/" + target
	}
	resolved, links, _ := new(paths.Resolver).Resolve(target)
	// The system's own, such as /home and /var, are in the root directory.
	mayBeTurned := func(link paths.Link) bool { return paths.Parent(link.Path) != "/" }
	return resolved == dir && !slices.ContainsFunc(links, mayBeTurned)
}

// MayStray reports whether the .git file or symlink in top could lead to another project's
// detached git directory if top were moved. Those that git writes for submodules and worktrees cannot.
func MayStray(top string) bool { return Strays(pointerText(top)) }

// Strays is [MayStray] for the path in such a file or symlink.
func Strays(text string) bool {
	names := strings.Split(path.Clean(text), "/")
	isGits := func(name string) bool { return name == ".git" || name == "modules" || name == "worktrees" }
	return names[0] == ".." && !slices.ContainsFunc(names, isGits)
}

// pointerText returns the path in the .git file or symlink in top, as it is written.
func pointerText(top string) string {
	if target, err := os.Readlink(paths.Join(top, ".git")); err == nil {
		return filepath.ToSlash(target)
	}
	data, _ := paths.ReadIn(top, ".git", 4096)
	return strings.TrimRight(strings.TrimPrefix(string(data), "gitdir: "), "\r\n")
}

// An identity tells one file from all others.
type identity struct {
	device, inode, links uint64
	// born is zero if the file system does not know.
	born, changed int64
}

// isOf reports whether the tree has the very file that git read for an entry, edited since or not.
func (e Entry) isOf(tree *os.Root) bool {
	file, ok := identify(tree, e.Path)
	if !ok || file.links != 1 || uint32(file.inode) != e.Stat.Inode {
		return false
	}
	noted := int64(e.Stat.ChangedSec)*1e9 + int64(e.Stat.ChangedNsec)
	if file.changed == noted {
		return true
	}
	// A file that has only been given the number of a removed one is younger.
	return uint32(file.device) == e.Stat.Device && file.born != 0 && file.born <= noted
}
