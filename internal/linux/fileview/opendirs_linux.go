package fileview

import (
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// openDirs keeps the last few directories open, as a tool that walks a tree makes many
// calls in each. A name in one is then found by a single syscall.
type openDirs struct {
	open  [4]openDir
	next  int
	since time.Time
}

type openDir struct {
	path string
	fd   int
}

// get returns a descriptor that is good until the next call.
func (d *openDirs) get(path string, open func(path string, flags uint64) (int, error)) (int, error) {
	if time.Since(d.since) > notify.DirectoryTTL {
		d.clear()
		d.since = time.Now()
	}
	if fd, ok := d.find(path); ok {
		return fd, nil
	}
	fd, err := open(path, unix.O_DIRECTORY)
	if err != nil {
		return fd, err
	}
	d.open[d.next].close()
	d.open[d.next] = openDir{path, fd}
	d.next = (d.next + 1) % len(d.open)
	return fd, nil
}

func (d *openDirs) find(path string) (fd int, open bool) {
	for _, dir := range d.open {
		if dir.path == path {
			return dir.fd, true
		}
	}
	return -1, false
}

func (d *openDirs) clear() { d.forget("/") }

func (d *openDirs) forget(top string) {
	for i := range d.open {
		if paths.Within(d.open[i].path, top) {
			d.open[i].close()
		}
	}
}

func (d *openDir) close() {
	if d.path != "" {
		_ = unix.Close(d.fd)
	}
	*d = openDir{}
}
