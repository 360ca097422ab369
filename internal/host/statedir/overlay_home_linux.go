package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// An overlay takes about 0.7 ms to mount, so the caches in a home directory share one overlay of that
// directory, of which each shows its part. A cache that cannot share it gets its own and keeps that:
// going back would bring back older files.

// memberPrefix starts the name of a symlink in the home overlay's directory. Its target is a cache's identity.
const memberPrefix = "member-"

// fitsHomeOverlay reports whether a cache can be a part of the overlay of home. boot has this boot's overlays.
func (f *Folders) fitsHomeOverlay(boot, home, cache string) bool {
	if cache == home || !paths.Within(cache, home) {
		return false
	}
	hasOwnOverlay := !missing(filepath.Join(boot, nameFor(cache)))
	if hasOwnOverlay || !canCopyUp(home, cache) {
		return false
	}
	if f.homeHasMounts == nil {
		f.homeHasMounts = new(hasMountBelow(home))
	}
	return !*f.homeHasMounts
}

// canCopyUp reports whether the overlay can copy the directories on the way to a cache. It
// cannot give one an owner or a group that the sandbox's user namespace lacks.
func canCopyUp(home, cache string) bool {
	uid, gid := os.Geteuid(), os.Getegid()
	for dir := cache; dir != home; dir = paths.Parent(dir) {
		var stat unix.Stat_t
		err := unix.Lstat(dir, &stat)
		if err != nil || int(stat.Uid) != uid || int(stat.Gid) != gid {
			return false
		}
	}
	return true
}

// hasMountBelow is also true if it cannot tell. In a user namespace the kernel refuses such a
// directory as a layer, as the overlay would show what the mount covers.
func hasMountBelow(dir string) bool {
	below, err := mountinfo.GetMounts(func(mount *mountinfo.Info) (skip, stop bool) {
		found := mount.Mountpoint != dir && paths.Within(mount.Mountpoint, dir)
		return !found, found
	})
	return err != nil || len(below) > 0
}

// join makes a cache a member of the home overlay in dir.
// It fails if the host has replaced the cache since it first joined.
func join(dir, cache, identity string) bool {
	link := filepath.Join(dir, memberPrefix+nameFor(cache))
	joined, err := os.Readlink(link)
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Symlink(identity, link) // another run may be first
		joined, err = os.Readlink(link)
	}
	return err == nil && joined == identity
}
