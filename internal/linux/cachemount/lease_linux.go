package cachemount

import (
	"cmp"
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

const (
	// timeout bounds the wait for a run that is mounting or unmounting an overlay. That takes
	// milliseconds, unless the run was stopped just then.
	timeout = 5 * time.Second
	// closedTimeout bounds the wait for a run whose descriptors this process may not open.
	// One that is dying looks the same.
	closedTimeout = 500 * time.Millisecond
)

// A Lease is one run's share in the overlays of its caches. Call its methods in the
// order in which they appear. A nil Lease has no caches.
type Lease struct {
	caches []*cache
	holder holder
	held   *mounts.Held
}

// Acquire gets, for each overlay among the steps, a clone of the mount that other runs use or the right to
// make the first. A cache for which it gets neither is [mounts.Unavailable].
func Acquire(steps []mounts.Step) *Lease {
	l := &Lease{}
	began := time.Now()
	l.holder.name = holderPrefix + strconv.FormatUint(rand.Uint64(), 36)
	for _, step := range distinctOverlays(steps) {
		c := &cache{Cache: mounts.Cache{Step: step}, holder: &l.holder}
		l.caches = append(l.caches, c)
		l.acquire(c, step.Source, began)
	}
	l.cloneBorrowed()
	return l
}

// distinctOverlays returns one step for each overlay. All runs lock them in this order, so no two wait for each other.
func distinctOverlays(steps []mounts.Step) []mounts.Step {
	bySource := map[string]mounts.Step{}
	for _, step := range steps {
		if step.Kind == mounts.Overlay {
			bySource[step.Source] = step
		}
	}
	return slices.SortedFunc(maps.Values(bySource), func(a, b mounts.Step) int { return cmp.Compare(a.Source, b.Source) })
}

func (l *Lease) acquire(c *cache, dir string, began time.Time) {
	err := c.open(dir)
	if err == nil {
		err = c.try()
	}
	for pause := time.Millisecond; worthWaiting(err, time.Since(began)); {
		// A borrowed namespace keeps all its overlays mounted, and another run may be waiting for their end.
		l.cloneBorrowed()
		time.Sleep(pause/2 + rand.N(pause))
		pause = min(2*pause, 16*time.Millisecond)
		err = c.try()
	}
	if err != nil {
		c.release(true)
	}
}

func worthWaiting(err error, waited time.Duration) bool {
	if errors.Is(err, unix.EACCES) {
		return waited < closedTimeout
	}
	return errors.Is(err, errBusy) && waited < timeout
}

// cloneBorrowed turns the borrowed mounts into clones, with one child process for each lender.
func (l *Lease) cloneBorrowed() {
	byNamespace := map[uint64][]*cache{}
	for _, c := range l.caches {
		if c.loan != nil {
			byNamespace[c.loan.namespaceID] = append(byNamespace[c.loan.namespaceID], c)
		}
	}
	for _, caches := range byNamespace {
		var borrowed []int
		for _, c := range caches {
			borrowed = append(borrowed, c.loan.mount)
		}
		clones, err := cloneMounts(caches[0].loan.namespace, borrowed)
		for i, c := range caches {
			c.loan.close()
			c.loan = nil
			if err != nil {
				c.release(false)
				continue
			}
			c.Origin, c.Mount = mounts.Cloned, clones[i]
		}
	}
}

// Caches returns what the init process is to mount. The descriptors stay the lease's.
func (l *Lease) Caches() (caches []mounts.Cache) {
	for _, c := range l.caches {
		caches = append(caches, c.Cache)
	}
	return caches
}

// Has reports whether [Acquire] was given each Overlay among the steps.
func (l *Lease) Has(steps []mounts.Step) bool {
	for _, step := range steps {
		same := func(c *cache) bool { return c.Source == step.Source }
		if step.Kind == mounts.Overlay && !slices.ContainsFunc(l.caches, same) {
			return false
		}
	}
	return true
}

// Offer takes over the descriptors of what the init process has mounted, and lets other runs clone it.
func (l *Lease) Offer(held *mounts.Held) {
	l.held = held
	var attached []*cache
	var offered []offeredMount
	for _, c := range l.caches {
		i := slices.IndexFunc(held.Overlays, func(overlay mounts.HeldOverlay) bool { return overlay.Source == c.Source })
		if i < 0 {
			c.release(true) // the init process has closed whatever it could not attach
			continue
		}
		attached = append(attached, c)
		offered = append(offered, offeredMount{SourceInode: c.SourceInode, Mount: int64(held.Overlays[i].Mount)})
	}
	if len(attached) == 0 {
		return
	}
	// Without the offer, other runs do without the host's caches and say so.
	_ = l.holder.makeOffer(held.Namespace, offered)
	for _, c := range attached {
		c.share()
	}
}

// Withdraw ends the offers and closes this process's descriptors for the overlays.
func (l *Lease) Withdraw() {
	if l == nil {
		return
	}
	l.holder.endOffer()
	for _, c := range l.caches {
		c.closeClone()
	}
	l.held.CloseTogether()
	l.held = nil
}

// Release gives up the locks. gone says that no process of the run is left. Unless that is
// certain, the next run to mount an overlay has the kernel check that its directory is free.
func (l *Lease) Release(gone bool) {
	if l == nil {
		return
	}
	unmounted := gone && !l.holder.hasBorrower()
	for _, c := range l.caches {
		c.release(unmounted)
	}
	_ = l.holder.file.Close() // it may be nil
	l.holder.file = nil
}

// refresh drops the names that an overlay remembers, found or not, and that nothing has open. The
// kernel never checks them against the lower directory, but forgets them at any reconfiguration.
func refresh(context int) error { return unix.FsconfigReconfigure(context) }
