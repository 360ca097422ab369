package statedir

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// The overlays never sync, so those of an earlier boot are used only if they are known to have reached the
// disk. An empty file in the boot's directory says so. Its name is the state:
//
//	(none) → changed   the last run that changed a cache has ended
//	       → syncing   the syncer is flushing the file system
//	       → synced    nothing has changed since: a later boot may take the directory over
//	       → withdrawn a run is about to change a cache, and waits until a crash would not bring "synced" back
//
// A run takes the file away before its first change, in whichever state, and holds a shared
// lock on the directory from then on. A run that changes no cache does none of this.
const (
	changedFile   = "changed"
	syncingFile   = "syncing"
	syncedFile    = "synced"
	withdrawnFile = "withdrawn"
)

// bootDir returns the directory for this boot's overlays in a workspace's directory.
func bootDir(dir string) (string, error) {
	boot, err := bootID()
	return filepath.Join(dir, overlaysDir, boot), err
}

// inherited returns the directory of an earlier boot that is to become current, or "".
func inherited(current string) string {
	if !missing(current) {
		return ""
	}
	for _, earlier := range children(filepath.Dir(current)) {
		_, err := os.Lstat(filepath.Join(earlier, syncedFile))
		if err == nil {
			return earlier
		}
	}
	return ""
}

// BeginCacheChanges must have succeeded before the run changes anything in an overlay.
// Only the first call does any work. It waits for the disk if the caches were synced.
func (f *Folders) BeginCacheChanges() error {
	if f.changing != nil {
		return nil
	}
	current, err := bootDir(f.dir)
	if err != nil || missing(current) {
		return nil //nolint:nilerr // the run has no overlay
	}
	dir, err := os.Open(current)
	if err != nil {
		return err
	}
	err = filelock.Share(dir)
	if err == nil {
		err = withdraw(dir)
	}
	if err != nil {
		_ = dir.Close()
		return fmt.Errorf("note that the private caches change: %w", err)
	}
	f.changing = dir
	return nil
}

// withdraw tries the names in the order in which the syncer gives them, so it cannot miss the file.
func withdraw(dir *os.File) error {
	fd := int(dir.Fd())
	steps := []error{
		unix.Unlinkat(fd, changedFile, 0),
		unix.Unlinkat(fd, syncingFile, 0),
		unix.Renameat(fd, syncedFile, fd, withdrawnFile),
	}
	for _, err := range steps {
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	// Another run may have renamed it, and still be waiting for the disk.
	withdrawn := filepath.Join(dir.Name(), withdrawnFile)
	if missing(withdrawn) {
		return nil
	}
	if err := dir.Sync(); err != nil {
		return err
	}
	_ = os.Remove(withdrawn) // one that stays costs the next run a sync
	return nil
}

// EndCacheChanges is for once the run's processes are gone. It has the caches synced, and does not wait for that.
func (f *Folders) EndCacheChanges() {
	if !f.markChanged() {
		return
	}
	overlays := filepath.Join(f.dir, overlaysDir)
	if !filelock.Held(overlays) {
		startDetached(syncerName, f.dir)
	}
}

// markChanged reports whether this run was the last to change the caches, and they hold something to keep.
func (f *Folders) markChanged() bool {
	dir := f.changing
	if dir == nil {
		return false
	}
	f.changing = nil
	defer dir.Close()
	defer filelock.Release(dir) // a child that is just being started shares the descriptor
	filelock.Release(dir)
	if f.scratch || !holdsChanges(dir.Name()) || !filelock.Try(dir) {
		return false
	}
	return os.WriteFile(filepath.Join(dir.Name(), changedFile), nil, 0o600) == nil
}

func holdsChanges(current string) bool {
	filled := func(version string) bool { return len(children(filepath.Join(version, mounts.UpperDir))) > 0 }
	return slices.ContainsFunc(children(current), func(cache string) bool {
		return slices.ContainsFunc(children(cache), filled)
	})
}

// syncOverlays takes a boot's directory from changed to synced, unless a run begins to change it meanwhile.
// The caller has the syncer's lock.
func syncOverlays(current string, flush func(fd int) error) error {
	dir, err := os.Open(current)
	if err != nil {
		return err
	}
	defer dir.Close()
	fd := int(dir.Fd())
	if err := unix.Renameat(fd, changedFile, fd, syncingFile); err != nil {
		return err
	}
	if err := flush(fd); err != nil {
		return err
	}
	if err := unix.Renameat(fd, syncingFile, fd, syncedFile); err != nil {
		return err
	}
	return dir.Sync()
}
