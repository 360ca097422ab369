package mounts

import (
	"errors"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

// Held has the descriptors through which other runs can clone a view's cache overlays.
type Held struct {
	// Namespace is the view's mount namespace.
	Namespace int
	Overlays  []HeldOverlay
}

// A HeldOverlay is an attached overlay.
type HeldOverlay struct {
	Source string
	Mount  int
}

// Descriptors returns a pointer to each, in a fixed order.
func (h *Held) Descriptors() []*int {
	all := []*int{&h.Namespace}
	for i := range h.Overlays {
		all = append(all, &h.Overlays[i].Mount)
	}
	return all
}

// Close closes the descriptors. h may be nil.
func (h *Held) Close() {
	if h == nil {
		return
	}
	for _, fd := range h.Descriptors() {
		_ = unix.Close(*fd)
	}
}

// CloseTogether is Close for the overlays' last holder.
// The end of each waits for an RCU grace period, which they can share.
func (h *Held) CloseTogether() {
	if h == nil {
		return
	}
	_ = unix.Close(h.Namespace)
	var closing sync.WaitGroup
	for _, overlay := range h.Overlays {
		closing.Go(func() { _ = unix.Close(overlay.Mount) })
	}
	closing.Wait()
}

// Overlays are the caches' mounts, which are made beside all else: each takes as long as ten other mounts.
type Overlays struct {
	caches []Cache
	mounts []int
	taken  atomic.Int64
	helper sync.WaitGroup
}

// StartOverlays starts to make detached mounts, for [Build] to attach. It needs no plan.
func StartOverlays(caches []Cache) *Overlays {
	o := &Overlays{caches: caches, mounts: make([]int, len(caches))}
	if len(caches) == 1 {
		o.work() // the plan comes later than a thread would start
	} else {
		o.helper.Go(o.work)
	}
	return o
}

func (o *Overlays) work() {
	for i := o.taken.Add(1) - 1; i < int64(len(o.caches)); i = o.taken.Add(1) - 1 {
		o.mounts[i] = o.caches[i].mount()
	}
}

// Wait helps with those that are left.
func (o *Overlays) Wait() {
	o.work()
	o.helper.Wait()
}

// mount returns the detached mount, or none.
func (cache Cache) mount() int {
	if cache.Origin == Unavailable {
		return none
	}
	if cache.Origin == Cloned {
		return cache.Mount
	}
	dir, err := open(unix.AT_FDCWD, cache.Source)
	if err != nil {
		return none
	}
	defer unix.Close(dir)
	var stat unix.Stat_t
	if unix.Fstat(dir, &stat) != nil || stat.Ino != cache.SourceInode {
		return none
	}
	var mount int
	if cache.Origin == Contested {
		mount, err = overlayOnceFree(dir, cache.Layers)
	} else {
		mount, err = overlayIn(dir, cache.Layers, "index=off")
	}
	if err != nil {
		return none
	}
	return mount
}

// overlayOnceFree waits until no other overlay has the upper directory. The kernel checks that only for index=on,
// which it then turns off in a user namespace. That is not the usual way because it writes to the kernel's log.
func overlayOnceFree(dir int, layers []string) (int, error) {
	const timeout = 2 * time.Second
	deadline := time.Now().Add(timeout)
	for pause := 2 * time.Millisecond; ; pause *= 2 {
		mount, err := overlayIn(dir, layers, "index=on")
		if !errors.Is(err, unix.EBUSY) || time.Now().After(deadline) {
			return mount, err
		}
		time.Sleep(pause)
	}
}

// overlay mounts a layer, which is one run's own.
func overlay(step Step) (int, error) {
	dir, err := open(unix.AT_FDCWD, step.Source)
	if err != nil {
		return none, err
	}
	defer unix.Close(dir)
	return overlayIn(dir, step.Layers, "index=off")
}

// overlayIn returns a detached overlay whose upper and work directories are in dir.
func overlayIn(dir int, layers []string, index string) (int, error) {
	// By descriptor, since the options have no safe form for every path.
	var lower []string
	for _, path := range layers {
		fd, err := open(unix.AT_FDCWD, path)
		if err != nil {
			return none, err
		}
		defer unix.Close(fd)
		lower = append(lower, byDescriptor(fd))
	}
	upper, work := byDescriptor(dir)+"/"+UpperDir, byDescriptor(dir)+"/"+WorkDir
	// volatile spares a sync of the whole disk at the end. It leaves a marker that bars the next mount, in case the
	// machine has crashed since. A directory is mounted after a restart only if it was synced, so the marker can go.
	if err := os.RemoveAll(work + "/" + VolatileMarker); err != nil {
		return none, err
	}
	return newMount("overlay", writable,
		"upperdir="+upper, "workdir="+work, "lowerdir="+strings.Join(lower, ":"), "userxattr", index, "volatile")
}
