package observer

import (
	"strconv"

	"golang.org/x/sys/unix"
)

// callers is what is remembered of the threads that make calls, since a lookup in /proc costs as much as the rest of a call.
type callers struct {
	life
	// workingFolders is nil unless the calls that change them are observed.
	workingFolders map[int32]string
	// descriptors is the last thread's folder of them in /proc, once it has asked twice.
	descriptors openFolder
	last        int32
}

func (c *callers) forget() {
	c.descriptors.close()
	clear(c.workingFolders)
}

// knownPathOf is a quick [request.pathOf], which may not know.
func (r *request) knownPathOf(fd int) string {
	c := &r.callers
	if c.expired(r.now, foldersLast) {
		c.forget()
	}
	switch {
	case fd == unix.AT_FDCWD && c.workingFolders != nil && c.settled(r.now):
		path := c.workingFolders[r.Thread]
		if path == "" {
			path = r.follow(unix.AT_FDCWD, r.proc("cwd"))
			c.workingFolders[r.Thread] = path
		}
		return path
	case fd == unix.AT_FDCWD:
		return ""
	case c.last != r.Thread:
		c.last = r.Thread
		c.descriptors.close()
		return ""
	case c.descriptors.path == "":
		dir, err := unix.Open(r.proc("fd"), unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return ""
		}
		c.descriptors = openFolder{r.proc("fd"), dir}
	}
	return r.follow(c.descriptors.fd, strconv.Itoa(fd))
}
