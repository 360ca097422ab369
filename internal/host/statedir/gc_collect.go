package statedir

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/cordon-run/cordon/internal/base/filelock"
)

const (
	// unreachableAge is how long a directory lasts unused if its workspace may be on a disk that is not mounted.
	unreachableAge = 30 * 24 * time.Hour
	// recentAge is how long after its last run a workspace keeps its /tmp and skills, whatever their size.
	recentAge = 24 * time.Hour

	// sizeFile spares measuring a directory that has not been used since.
	sizeFile = "size"
	// slotsDir is where earlier versions kept cache layers. They may be out of order or damaged, and are never read.
	slotsDir = "caches"
)

// A candidate is what the collector knows about a private directory.
type candidate struct {
	dir  string
	used time.Time
	size int64
}

// collect removes the state of workspaces that are gone and overlays that are outdated, and brings the rest within
// limit bytes. It leaves alone what a run is using. Any failure leaves the work to the next time.
func collect(state string, limit int64) {
	stamp, err := os.OpenFile(filepath.Join(state, stampFile), os.O_RDWR, 0)
	if err != nil {
		return
	}
	defer stamp.Close()
	if !filelock.Try(stamp) {
		return
	}
	dirs, trash := listPrivateDirs(state)
	removeAll(trash)
	var kept []*candidate
	for _, dir := range dirs {
		startClock(dir)
		c := &candidate{dir: dir, used: lastUse(dir)}
		if c.abandoned() && c.remove() {
			continue
		}
		c.removeParts(append(outdatedOverlays(dir), filepath.Join(dir, slotsDir)))
		kept = append(kept, c)
	}
	evict(kept, limit)
	for _, dir := range children(filepath.Join(state, undoDir)) {
		EvictSaved(dir)
	}
	_ = os.Chtimes(stamp.Name(), time.Time{}, time.Now())
}

// startClock counts a directory as used now if no run has noted a use, as those of earlier versions did not.
func startClock(dir string) {
	info, err := os.Lstat(filepath.Join(dir, lockFile))
	if err == nil && info.Size() > 0 {
		return
	}
	lock, err := openLock(dir, os.O_CREATE|os.O_APPEND, exclusively)
	if err != nil {
		return
	}
	defer lock.Close()
	_, _ = lock.Write([]byte{0})
}

// evict frees the least recently used first.
func evict(candidates []*candidate, limit int64) {
	var total int64
	for _, c := range candidates {
		c.measure()
		total += c.size
	}
	slices.SortFunc(candidates, func(a, b *candidate) int { return a.used.Compare(b.used) })
	for _, c := range candidates {
		if total <= limit {
			return
		}
		total -= c.size
		if time.Since(c.used) > recentAge && c.remove() {
			continue
		}
		// Someone may be between two commands, and only caches can be made again.
		c.removeParts([]string{filepath.Join(c.dir, overlaysDir), filepath.Join(c.dir, redirectedCachesDir)})
		c.measure()
		total += c.size
	}
}

func (c *candidate) abandoned() bool {
	own := ownerOf(c.dir)
	if own.deleted() {
		return true
	}
	_, err := os.Stat(own.path)
	return err != nil && time.Since(c.used) > unreachableAge
}

// deleted reports whether the workspace is missing from a file system that is there.
// Below an unmounted disk, the nearest directory that exists is on another.
func (o owner) deleted() bool {
	if o.path == "" || o.volume == "" {
		return false
	}
	dir := o.path
	for missing(dir) && filepath.Dir(dir) != dir {
		dir = filepath.Dir(dir)
	}
	return dir != o.path && volumeOf(dir) == o.volume
}

func missing(path string) bool {
	_, err := os.Lstat(path)
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR)
}

// lockUnused returns the directory's exclusive lock, or nil if it is in use or has been since the collector looked.
func (c *candidate) lockUnused() *os.File {
	lock, err := openLock(c.dir, 0, exclusively)
	if err != nil {
		return nil
	}
	if !lastUse(c.dir).Equal(c.used) {
		_ = lock.Close()
		return nil
	}
	return lock
}

// remove reports whether the directory was free to remove.
func (c *candidate) remove() bool {
	lock := c.lockUnused()
	if lock == nil {
		return false
	}
	trash, _ := discardPrivateDir(c.dir, lock)
	removeAll(trash)
	return true
}

func (c *candidate) removeParts(parts []string) {
	if !slices.ContainsFunc(parts, func(part string) bool { return !missing(part) }) {
		return
	}
	lock := c.lockUnused()
	if lock == nil {
		return
	}
	// Only now is it certain that no command swaps a part for a symlink.
	trash, _ := discard(c.dir, append(slices.DeleteFunc(parts, c.behindLink), filepath.Join(c.dir, sizeFile)))
	_ = lock.Close()
	removeAll(trash)
}

// behindLink reports whether a command has put a symlink on the way to a part,
// as it can with its temp directory on Windows.
func (c *candidate) behindLink(part string) bool {
	for dir := filepath.Dir(part); len(dir) > len(c.dir); dir = filepath.Dir(dir) {
		info, err := os.Lstat(dir)
		if err != nil || info.Mode().Type() != fs.ModeDir {
			return true
		}
	}
	return false
}

func removeAll(trash []string) {
	for _, path := range trash {
		_, _ = removeTree(path)
	}
}

func (c *candidate) measure() {
	note := filepath.Join(c.dir, sizeFile)
	text, _ := os.ReadFile(note)
	size, err := strconv.ParseInt(string(text), 10, 64)
	if err == nil && modified(note).After(c.used) {
		c.size = size
		return
	}
	began := time.Now()
	c.size = diskUsage(c.dir)
	// A run that is going now makes the note outdated when it ends.
	if os.WriteFile(note, strconv.AppendInt(nil, c.size, 10), 0o600) == nil {
		_ = os.Chtimes(note, time.Time{}, began)
	}
}

// diskUsage follows no symlink, and leaves out what it cannot read.
func diskUsage(dir string) (size int64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fs.SkipDir
		}
		info, err := entry.Info()
		if err == nil {
			size += spaceOf(info)
		}
		return nil
	})
	return size
}

func lastUse(dir string) time.Time { return modified(filepath.Join(dir, lockFile)) }

// modified is zero for a file that is not there.
func modified(path string) time.Time {
	info, err := os.Lstat(path)
	if err != nil {
		return time.Time{}
	}
	return info.ModTime()
}
