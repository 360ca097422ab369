package notify

import (
	"strconv"
	"time"

	"golang.org/x/sys/unix"
)

// DirectoryTTL is how long a directory that is moved or replaced from outside the sandbox can go unnoticed.
const DirectoryTTL = 10 * time.Millisecond

// takesEffect is how long a call is given to take effect once it may proceed. The kernel does not say when it has.
const takesEffect = 10 * time.Millisecond

// An Expiry says how long something that was looked up can be relied on.
type Expiry struct{ since, invalidated time.Time }

// Invalidate is for a call that is about to make it untrue.
func (e *Expiry) Invalidate(now time.Time) { *e = Expiry{invalidated: now} }

// Settled reports whether the last such call has had time to take effect.
func (e *Expiry) Settled(now time.Time) bool { return now.Sub(e.invalidated) > takesEffect }

// Expired starts a new period if it returns true.
func (e *Expiry) Expired(now time.Time, ttl time.Duration) bool {
	if now.Sub(e.since) <= ttl {
		return false
	}
	e.since = now
	return true
}

// A Cache remembers things about callers, since a lookup in /proc costs as much as the rest of a call.
// The zero value is ready for use, by one request at a time.
type Cache struct {
	Expiry
	// workingDirs is nil unless the calls that change them are observed.
	workingDirs map[int32]string
	// onlyRecent keeps workingDirs from [Request.PathOf].
	onlyRecent bool
	// fdDir is the last thread's directory of descriptors in /proc. It is opened when the thread asks twice.
	fdDir     int
	fdDirOpen bool
	last      int32
}

// KeepWorkingDirs is for a listener that sees every chdir, and calls Invalidate for it.
func (c *Cache) KeepWorkingDirs() { c.workingDirs = map[int32]string{} }

// KeepRecentWorkingDirs is KeepWorkingDirs for [Request.RecentPathOf] alone.
func (c *Cache) KeepRecentWorkingDirs() {
	c.KeepWorkingDirs()
	c.onlyRecent = true
}

// Clear forgets everything, and closes what the cache holds open.
func (c *Cache) Clear() {
	c.closeFDDir()
	clear(c.workingDirs)
}

func (c *Cache) closeFDDir() {
	if c.fdDirOpen {
		_ = unix.Close(c.fdDir)
		c.fdDirOpen = false
	}
}

// cachedPathOf is a quick [Request.PathOf], which may not know.
func (r *Request) cachedPathOf(fd int) string {
	c := r.cache
	if c.Expired(r.Now, DirectoryTTL) {
		c.Clear()
	}
	if fd == unix.AT_FDCWD {
		return r.cachedWorkingDir()
	}
	if c.last != r.Thread {
		c.last = r.Thread
		c.closeFDDir()
		return ""
	}
	if !c.fdDirOpen {
		dir, err := unix.Open(r.Caller().Proc("fd"), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return ""
		}
		c.fdDir, c.fdDirOpen = dir, true
	}
	return r.Follow(c.fdDir, strconv.Itoa(fd))
}

func (r *Request) cachedWorkingDir() string {
	c := r.cache
	if c.workingDirs == nil || !c.Settled(r.Now) {
		return ""
	}
	path := c.workingDirs[r.Thread]
	if path == "" {
		path = r.Follow(unix.AT_FDCWD, r.Caller().Proc("cwd"))
		c.workingDirs[r.Thread] = path
	}
	return path
}
