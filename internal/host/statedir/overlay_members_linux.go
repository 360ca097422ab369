package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// The home overlay's directory has a symlink for each cache, which is written once and never followed.
// Its target is IDENTITY:HOME/./PATH for a member, and otherwise notMember.
const (
	memberPrefix = "member-"
	notMember    = "no"
)

// A member is a cache as it was when it joined the home overlay.
type member struct{ home, cache, identity string }

// part is its path in that overlay.
func (m member) part() string { return strings.TrimPrefix(strings.TrimPrefix(m.cache, m.home), "/") }

// join reports whether the cache is a member of the home overlay in dir. fits counts only in its first run.
// A directory that the host has put in a member's place is none.
func (m member) join(dir string, fits bool) bool {
	link := filepath.Join(dir, memberPrefix+nameFor(m.cache))
	asMember := m.identity + ":" + m.home + "/./" + m.part()
	noted, err := os.Readlink(link)
	if errors.Is(err, fs.ErrNotExist) {
		choice := notMember
		if fits {
			choice = asMember
		}
		_ = os.Symlink(choice, link) // another run may be first
		noted, err = os.Readlink(link)
	}
	return err == nil && noted == asMember
}

// membersOf lists all that have joined the overlay in dir. A cache comes before one that it lies in.
func membersOf(dir string) (members []member) {
	for _, link := range children(dir) {
		noted, _ := os.Readlink(link) // it fails for the other files
		identity, path, _ := strings.Cut(noted, ":")
		home, part, found := strings.Cut(path, "/./")
		if found && filepath.IsLocal(part) {
			members = append(members, member{home: home, cache: filepath.Join(home, part), identity: identity})
		}
	}
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(b.cache, a.cache) })
	return members
}

func (m member) hasMoved(boot string) bool { return hasOverlay(boot, m.cache, m.identity) }

// isCurrent reports whether a run would still get the member's part of the home overlay.
func (m member) isCurrent(boot string) bool {
	identity, err := identityOf(m.cache)
	return err == nil && identity == m.identity && !m.hasMoved(boot)
}

// moveMembers is for the run with the exclusive lock on the home overlay in dir.
// One that cannot be moved stays a member, so the run goes without it.
func (f *Folders) moveMembers(boot, dir string) {
	for _, m := range membersOf(dir) {
		if m.isCurrent(boot) && f.BeginCacheChanges() == nil {
			_ = m.move(boot, dir)
		}
	}
}

// move makes a member's part the upper directory of its own overlay. The rename is what ends its membership.
func (m member) move(boot, dir string) error {
	own := overlayDir(boot, m.cache, m.identity)
	if err := os.MkdirAll(own, 0o755); err != nil {
		return err
	}
	upper := filepath.Join(own, mounts.UpperDir)
	err := renameDirBelow(filepath.Join(dir, mounts.UpperDir), m.part(), upper)
	if isNoDirectory(err) {
		return os.Mkdir(upper, 0o755) // it has no changes
	}
	return err
}

// renameDirBelow moves a directory out of a tree in which a command may have planted symlinks.
func renameDirBelow(top, path, to string) error {
	topFD, err := unix.Open(top, unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer unix.Close(topFD)
	how := unix.OpenHow{Flags: unix.O_PATH | unix.O_CLOEXEC, Resolve: unix.RESOLVE_BENEATH | unix.RESOLVE_NO_SYMLINKS}
	parent, err := unix.Openat2(topFD, filepath.Dir(path), &how)
	if err != nil {
		return err
	}
	defer unix.Close(parent)
	// With the slash, the kernel takes only a directory, and no symlink to one.
	return unix.Renameat(parent, filepath.Base(path)+"/", unix.AT_FDCWD, to)
}

func isNoDirectory(err error) bool {
	return errors.Is(err, unix.ENOENT) || errors.Is(err, unix.ENOTDIR) || errors.Is(err, unix.ELOOP)
}

// outdatedParts returns the parts of the overlay in dir whose caches have their own overlay by now.
// Any of them may lie behind a symlink.
func outdatedParts(boot, dir string) (outdated []string) {
	members := membersOf(dir)
	for _, m := range members {
		// That includes the member itself.
		usesPart := func(other member) bool {
			overlaps := paths.Within(m.cache, other.cache) || paths.Within(other.cache, m.cache)
			return overlaps && other.isCurrent(boot)
		}
		hasOwn := !missing(filepath.Join(boot, nameFor(m.cache)))
		if hasOwn && !slices.ContainsFunc(members, usesPart) {
			outdated = append(outdated, filepath.Join(dir, mounts.UpperDir, m.part()))
		}
	}
	return outdated
}
