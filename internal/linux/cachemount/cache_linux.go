package cachemount

import (
	"errors"
	"io"
	"os"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/base/filelock"
	"github.com/cordon-run/cordon/internal/kernel/mounts"
)

// errBusy means that another run has the overlay's lock, and makes no offer yet or any more.
var errBusy = errors.New("another run is mounting or unmounting the cache")

// A cache is one run's state for one overlay.
type cache struct {
	mounts.Cache
	// dir holds the upper directory. Its lock is exclusive for the run that makes the first mount, and otherwise shared.
	dir *os.File
	// holder is the run's, and linked says that dir has a link to it.
	holder *holder
	linked bool
	// leftovers names the holder files of runs that are gone.
	leftovers []string
	loan      *loan
}

func (c *cache) open(dir string) (err error) {
	c.dir, err = os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	err = unix.Fstat(c.dirFD(), &stat)
	c.SourceInode = stat.Ino
	return err
}

func (c *cache) dirFD() int { return int(c.dir.Fd()) }

// try gets the right to mount, or borrows another run's mount.
func (c *cache) try() error {
	if filelock.Try(c.dir) {
		return c.claim()
	}
	if unix.Flock(c.dirFD(), unix.LOCK_SH|unix.LOCK_NB) != nil {
		return errBusy
	}
	err := c.borrow()
	if err != nil {
		filelock.Release(c.dir)
		return err
	}
	return c.register()
}

// claim is for the run with the exclusive lock.
func (c *cache) claim() (err error) {
	c.leftovers, err = c.holders()
	if err != nil {
		return err
	}
	c.Origin = mounts.Fresh
	if len(c.leftovers) > 0 {
		c.Origin = mounts.Contested
	}
	return c.register()
}

// borrow takes the first offer that stands. If there is none, the error says whether one may come.
func (c *cache) borrow() error {
	names, err := c.holders()
	if err != nil {
		return err
	}
	failure := errBusy
	for _, name := range names {
		file, err := openHolder(c.dirFD(), name, unix.O_RDONLY)
		if err != nil {
			continue
		}
		c.loan, err = takeOffer(file, c.SourceInode)
		if err == nil {
			return nil
		}
		if errors.Is(err, errForeign) || errors.Is(err, unix.EACCES) {
			failure = err
		}
	}
	return failure
}

// holders lists the holder files. A run's have the same order in every cache, so that one lender serves for all.
func (c *cache) holders() ([]string, error) {
	if _, err := c.dir.Seek(0, io.SeekStart); err != nil {
		return nil, err
	}
	names, err := c.dir.Readdirnames(-1)
	names = slices.DeleteFunc(names, func(name string) bool { return !strings.HasPrefix(name, holderPrefix) })
	slices.Sort(names)
	return names, err
}

func (c *cache) register() error {
	err := c.holder.linkInto(c.dirFD())
	c.linked = err == nil
	return err
}

// share lets other runs in, once this one has the overlay attached.
func (c *cache) share() {
	// The mount has succeeded, so the overlay that they stood for is gone.
	for _, name := range c.leftovers {
		_ = unix.Unlinkat(c.dirFD(), name, 0) // one that stays costs the next run a check
	}
	_ = filelock.Share(c.dir)
}

func (c *cache) closeClone() {
	if c.Origin == mounts.Cloned {
		_ = unix.Close(c.Mount)
	}
	c.Origin = mounts.Unavailable
}

// release leaves the link to the holder file unless this run is sure that it no longer keeps the overlay mounted.
func (c *cache) release(unmounted bool) {
	c.closeClone()
	if c.loan != nil {
		c.loan.close()
	}
	if c.linked && unmounted {
		_ = unix.Unlinkat(c.dirFD(), c.holder.name, 0)
	}
	_ = c.dir.Close() // it may be nil
	c.dir, c.loan, c.linked = nil, nil, false
}
