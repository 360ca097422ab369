package notify

import (
	"strings"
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
	// OnRemoved, if not nil, is called when a descriptor leads to a file that was removed and still has a name.
	OnRemoved func(*unix.Stat_t)
	// workingDirs is nil unless the calls that change them are observed.
	workingDirs map[int32]string
	// onlyRecent keeps workingDirs from [Request.PathOf].
	onlyRecent bool
	// link is /proc's symlink for the last descriptor, which is opened when that is asked for twice.
	// It leads to whatever the thread has under that number at the time.
	link     int
	linkOpen bool
	last     descriptor
	memory   memoryFiles
}

type descriptor struct {
	thread int32
	fd     int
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
	c.closeLink()
	c.memory.close()
	c.ForgetWorkingDirs()
}

// ForgetWorkingDirs is for a call that renames or removes a directory.
func (c *Cache) ForgetWorkingDirs() { clear(c.workingDirs) }

func (c *Cache) expire(now time.Time) {
	if c.Expired(now, DirectoryTTL) {
		c.Clear()
	}
}

// copyFromFile is a quick copyIn, which may fail. The file stays with the memory that it was opened on, which
// a child of vfork leaves at its execve. So it is only for a listener that sees execve, as one that sees chdir does.
func (r *Request) copyFromFile(address uint64, into []byte) bool {
	c := r.cache
	c.expire(r.Now)
	if c.workingDirs == nil || r.Number == unix.SYS_EXECVE || r.Number == unix.SYS_EXECVEAT {
		c.memory.close()
		return false
	}
	return c.memory.read(r.Thread, address, into)
}

func (c *Cache) closeLink() {
	if c.linkOpen {
		_ = unix.Close(c.link)
		c.linkOpen = false
	}
}

// cachedPathOf is a quick [Request.PathOf], which may not know.
func (r *Request) cachedPathOf(fd int) string {
	c := r.cache
	c.expire(r.Now)
	if fd == unix.AT_FDCWD {
		return r.cachedWorkingDir()
	}
	if asked := (descriptor{r.Thread, fd}); asked != c.last {
		c.last = asked
		c.closeLink()
		return ""
	}
	if !c.linkOpen {
		link, err := unix.Open(r.Caller().FDPath(fd), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
		if err != nil {
			return ""
		}
		c.link, c.linkOpen = link, true
	}
	path := r.Follow(c.link, "")
	if strings.HasSuffix(path, removedSuffix) {
		return "" // only a lookup by name can tell
	}
	return path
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
