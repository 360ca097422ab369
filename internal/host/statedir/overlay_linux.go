package statedir

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// bootID changes at each start of the machine.
var bootID = sync.OnceValues(func() (string, error) {
	id, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id)), err
})

// Overlay returns the step that shows a host's cache and keeps changes to it in overlaysDir/BOOT/PATH/IDENTITY,
// where PATH stands for the home directory or else for the cache.
//
// The overlay never syncs, so after a crash any file in it may be damaged. A boot starts anew unless the last one's
// were synced. So does a cache that the host has replaced, as a running command may still have the old overlay.
func (f *Folders) Overlay(home, cache string) (mounts.Step, error) {
	if step, known := f.overlays[cache]; known {
		return step, nil
	}
	current, err := bootDir(f.dir)
	if err != nil {
		return mounts.Step{}, err
	}
	if len(f.overlays) == 0 {
		inherit(current)
	}
	step, err := f.newOverlay(current, home, cache)
	if err == nil {
		f.overlays[cache] = step
	}
	return step, err
}

func (f *Folders) newOverlay(boot, home, cache string) (mounts.Step, error) {
	identity, err := identityOf(cache)
	if err != nil {
		return mounts.Step{}, err
	}
	belowHome := cache != home && paths.Within(cache, home)
	if !belowHome || hasOverlay(boot, cache, identity) {
		return overlayOf(boot, cache)
	}
	return f.inHome(boot, home, cache, identity)
}

func overlayDir(boot, lower, identity string) string {
	return filepath.Join(boot, nameFor(lower), identity)
}

func hasOverlay(boot, lower, identity string) bool {
	return !missing(filepath.Join(overlayDir(boot, lower, identity), mounts.UpperDir))
}

// overlayOf makes the directories for an overlay of lower, and returns the step that shows it there.
func overlayOf(boot, lower string) (mounts.Step, error) {
	identity, err := identityOf(lower)
	if err != nil {
		return mounts.Step{}, err
	}
	dir := overlayDir(boot, lower, identity)
	err = errors.Join(os.MkdirAll(dir+"/"+mounts.UpperDir, 0o755), os.MkdirAll(dir+"/"+mounts.WorkDir, 0o700))
	return mounts.Step{Kind: mounts.Overlay, Target: lower, Source: dir, Layers: []string{lower}}, err
}

// inherit takes over the synced overlays of an earlier boot. They stay synced, so it need not wait for the disk.
func inherit(current string) {
	earlier := inherited(current)
	if earlier != "" {
		_ = os.Rename(earlier, current) // another run may have been first
	}
}

// identityOf tells a directory from one that takes its place, even if that gets the same inode number.
func identityOf(dir string) (string, error) {
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, dir, 0, unix.STATX_INO|unix.STATX_BTIME, &stat)
	if stat.Mask&unix.STATX_BTIME == 0 {
		return fmt.Sprintf("%x-%x-%x", stat.Ino, stat.Dev_major, stat.Dev_minor), err
	}
	// Not the device's number, which can differ from boot to boot.
	return fmt.Sprintf("%x.%x.%x", stat.Ino, stat.Btime.Sec, stat.Btime.Nsec), err
}

// outdatedOverlays returns the directories in a workspace's directory that no run will mount again.
func outdatedOverlays(dir string) (outdated []string) {
	current, err := bootDir(dir)
	if err != nil {
		return nil
	}
	current = cmp.Or(inherited(current), current)
	outdated = slices.DeleteFunc(children(filepath.Dir(current)), func(path string) bool { return path == current })
	for _, cache := range children(current) {
		// Each run makes and removes a file in the one that it uses.
		versions := children(cache)
		slices.SortFunc(versions, func(a, b string) int { return modified(b).Compare(modified(a)) })
		if len(versions) > 0 {
			outdated = slices.Concat(outdated, versions[1:], outdatedParts(current, versions[0]))
		}
	}
	return outdated
}

// Mounted does in the background what the next run would have to do before it could mount the overlays.
func (f *Folders) Mounted() {
	dirs := map[string]bool{}
	for _, step := range f.overlays {
		dirs[step.Source] = true
	}
	clear(f.overlays)
	if len(dirs) == 0 {
		return
	}
	f.unmarking.Go(func() {
		for dir := range dirs {
			unmark(filepath.Join(dir, mounts.WorkDir, mounts.VolatileMarker))
		}
	})
}

// AwaitMounted waits for that work. It must not overlap with another run's mounting of the overlays.
func (f *Folders) AwaitMounted() { f.unmarking.Wait() }

// unmark leaves what it cannot remove to the next mount. The kernel makes these directories with no permissions.
func unmark(marker string) {
	for _, dir := range []string{paths.Parent(marker), marker, marker + "/volatile"} {
		_ = unix.Chmod(dir, 0o700)
	}
	_ = unix.Unlink(marker + "/volatile/dirty")
	_ = unix.Rmdir(marker + "/volatile")
	_ = unix.Rmdir(marker)
}
