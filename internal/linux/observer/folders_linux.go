package observer

import (
	"time"

	"golang.org/x/sys/unix"
)

// foldersLast is how long a folder that is replaced from outside the sandbox can go unnoticed.
const foldersLast = 10 * time.Millisecond

// folders keeps the last few folders open, as a tool that walks a tree makes many
// calls in each. A name in one is then found by a single call.
type folders struct {
	open  [4]openFolder
	next  int
	since time.Time
}

type openFolder struct {
	path string
	fd   int
}

// get returns a descriptor that is good until the next call.
func (f *folders) get(path string, open func(path string, flags uint64) (int, error)) (int, error) {
	if time.Since(f.since) > foldersLast {
		f.forget()
		f.since = time.Now()
	}
	for _, folder := range f.open {
		if folder.path == path {
			return folder.fd, nil
		}
	}
	fd, err := open(path, unix.O_DIRECTORY)
	if err == nil {
		f.open[f.next].close()
		f.open[f.next], f.next = openFolder{path, fd}, (f.next+1)%len(f.open)
	}
	return fd, err
}

func (f *folders) forget() {
	for i := range f.open {
		f.open[i].close()
	}
}

func (f *openFolder) close() {
	if f.path != "" {
		_ = unix.Close(f.fd)
	}
	*f = openFolder{}
}

// movesFolders reports whether a call can change which folder a path leads to.
func (r *request) movesFolders() bool {
	switch r.action {
	case actMkdir, actRmdir, actRename, actSymlink, actLink, actChmod:
		return true
	default:
		return r.action == actUnlink && r.has(unix.AT_REMOVEDIR)
	}
}
