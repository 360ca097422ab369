package guard

import (
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
)

// The kernel does not say who changed a file. But the broker refuses changes to protected
// files, so the command can only have made one by racing it. The broker checks that each
// call did what it was judged to do, and reports a Doubt about any other. A change that no
// doubt can explain was made from outside, and the sweep leaves it alone.

// An Effect is a set of things that a call can do, whatever its path.
type Effect uint8

// The effects.
const (
	MakesFile Effect = 1 << iota
	MakesDirectory
	// MakesOther is for a symlink or a named pipe.
	MakesOther
	// OpensFile gives the command a way to write to a file, then or later.
	OpensFile
	MovesDirectory

	MakesName = MakesFile | MakesDirectory | MakesOther
)

func effectThatMakes(file paths.Stamp) Effect {
	switch {
	case file.Is(unix.S_IFREG):
		return MakesFile
	case file.Is(unix.S_IFDIR):
		return MakesDirectory
	}
	return MakesOther
}

// A Doubt is a call that may have acted on another path than the one that was judged.
type Doubt struct {
	Effect Effect
	// From is by [FileClock]. Both are Unix times in nanoseconds.
	From, To int64
}

// maxDoubts bounds the list. The last one grows to cover any further ones.
const maxDoubts = 4096

// FileClock returns a time that is no later than that of any file changed from now on.
func FileClock() int64 {
	var now unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &now) // zero is early enough
	return now.Nano()
}

// Observed says that every doubtful call will be reported. running returns those that have not ended.
// Without this, every change counts as the command's.
func (g *Guard) Observed(running func() []Doubt) { g.running = running }

// Doubt reports a doubtful call that has ended.
func (g *Guard) Doubt(d Doubt) {
	if len(g.doubts) < maxDoubts {
		g.doubts = append(g.doubts, d)
		return
	}
	last := &g.doubts[maxDoubts-1]
	*last = Doubt{Effect: last.Effect | d.Effect, From: min(last.From, d.From), To: max(last.To, d.To)}
}

// HasDoubts reports whether any doubtful call has ended.
func (g *Guard) HasDoubts() bool { return len(g.doubts) > 0 }

// MayHaveChanged reports whether a doubtful call of this run can have made or changed the file at path.
func (g *Guard) MayHaveChanged(path string) bool {
	return g.mayHaveChanged(path, paths.Stamp{}, 0)
}

// mayHaveChanged is for a file that was as before has it at the time since.
func (g *Guard) mayHaveChanged(path string, before paths.Stamp, since int64) bool {
	if g.running == nil {
		return true
	}
	now := paths.StampOf(path)
	if now.Is(unix.S_IFSOCK) {
		return true // bind is not checked, and no person's settings are a socket
	}
	doubts := slices.Concat(g.doubts, g.running())
	if len(doubts) == 0 {
		return false
	}
	life := lifeOf(path)
	if now.Is(unix.S_IFREG) && explains(doubts, OpensFile, life) {
		return true
	}
	// A file system may give a new file the inode number of one that is gone.
	if now.Inode == before.Inode && life.born < since && life.born != 0 {
		return false
	}
	if explains(doubts, effectThatMakes(now), life.after(since)) {
		return true
	}
	for dir := paths.Parent(path); dir != "/" && g.rules.ChangesHost(paths.Parent(dir)); dir = paths.Parent(dir) {
		if explains(doubts, MovesDirectory, lifeOf(dir).after(since)) {
			return true
		}
	}
	return false
}

func explains(doubts []Doubt, effect Effect, life span) bool {
	return slices.ContainsFunc(doubts, func(d Doubt) bool {
		return d.Effect&effect != 0 && d.From <= life.changed && life.born <= d.To
	})
}

// A span holds every change to a file and its names. No command can set either end.
type span struct{ born, changed int64 }

func (s span) after(since int64) span { return span{max(s.born, since), s.changed} }

// lifeOf returns all of time where a file's times cannot be relied on.
func lifeOf(path string) span {
	const wanted = unix.STATX_BTIME | unix.STATX_CTIME
	var stat unix.Statx_t
	err := unix.Statx(unix.AT_FDCWD, path, unix.AT_SYMLINK_NOFOLLOW, wanted, &stat)
	if err != nil || stat.Mask&wanted != wanted || !hasLocalTimes(paths.Parent(path)) {
		return span{0, time.Now().UnixNano()}
	}
	return span{nanoseconds(stat.Btime), nanoseconds(stat.Ctime)}
}

func nanoseconds(t unix.StatxTimestamp) int64 { return time.Unix(t.Sec, int64(t.Nsec)).UnixNano() }

// hasLocalTimes reports whether a directory's file system is known to note every change, by this machine's clock.
func hasLocalTimes(dir string) bool {
	const zfs = 0x2fc12fc1
	var fs unix.Statfs_t
	if unix.Statfs(dir, &fs) != nil {
		return false
	}
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC,
		unix.TMPFS_MAGIC, unix.OVERLAYFS_SUPER_MAGIC, zfs:
		return true
	}
	return false
}
