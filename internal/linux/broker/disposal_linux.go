package broker

import (
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"
)

const (
	// plainRemovals in a row are left to the kernel, so that a file that goes by itself is freed at once.
	plainRemovals = 256
	disposalBatch = 64
	// maxDisposedSize bounds the space that is freed late.
	maxDisposedSize = 1 << 20
	// maxDisposalDelay is how long a batch is filled while removals go on.
	maxDisposalDelay = 10 * time.Millisecond
)

// disposal has another thread free the files that a command removes in bulk.
//
// Freeing a file's pages and blocks is most of the work of a removal, and falls to whoever has the file last.
// So the broker opens each just before its name goes, and closes them in batches beside the command.
// That makes up for some of the time that the command waits for the broker.
type disposal struct {
	*sandbox
	// streak counts the removals since the last other change.
	streak int
	batch  []int
	since  time.Time
	// closing is for the batch before.
	closing   sync.WaitGroup
	isClosing atomic.Bool
	// suited says by device whether its files may be held.
	suited map[uint64]bool
}

// hold comes before an allowed removal of a name in dir. It reports whether it has the file, which is then no mount point.
func (d *disposal) hold(p *place, dir int, name string, now time.Time) bool {
	d.streak++
	if d.streak <= plainRemovals || !isWorthHolding(p) || !hasRoomForBatches() {
		return false
	}
	if len(d.batch) == disposalBatch || now.Sub(d.since) > maxDisposalDelay {
		d.passOn(now)
	}
	suited, known := d.suited[p.Stat.Dev]
	if len(d.batch) == disposalBatch || known && !suited {
		return false
	}
	file, err := openUnlessMounted(dir, name)
	if err != nil {
		return false
	}
	if !known {
		d.suited[p.Stat.Dev] = removesOpenFiles(file)
	}
	if !d.suited[p.Stat.Dev] {
		_ = unix.Close(file)
		return false
	}
	d.batch = append(d.batch, file)
	return true
}

// holdInOpenDir is hold for a removal that proceeds. It does nothing unless the view has kept the directory open.
func (d *disposal) holdInOpenDir(p *place, now time.Time) {
	d.hold(p, d.view.KeptParent(p.Path), filepath.Base(p.Path), now)
}

func isWorthHolding(p *place) bool {
	isSmall := p.Is(unix.S_IFREG) && p.Stat.Size <= maxDisposedSize
	return p.Is(unix.S_IFDIR) || isSmall && p.Stat.Nlink == 1
}

// removesOpenFiles is false for NFS and FUSE, among others, which give an open file another name instead.
func removesOpenFiles(file int) bool {
	var fs unix.Statfs_t
	_ = unix.Fstatfs(file, &fs) // or the type is none of these
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		return true
	}
	return false
}

// passOn has the batch closed, unless the one before is not yet.
func (d *disposal) passOn(now time.Time) {
	if !d.isClosing.CompareAndSwap(false, true) {
		return
	}
	batch := d.batch
	d.batch, d.since = make([]int, 0, disposalBatch), now
	d.closing.Go(func() {
		closeAll(batch)
		d.isClosing.Store(false)
	})
}

// end frees all that is held. It comes before any other change, which may need the space, and after a quiet spell.
func (d *disposal) end() {
	closeAll(d.batch)
	d.streak, d.batch = 0, d.batch[:0]
	d.closing.Wait()
}

var descriptorTable struct {
	grow  sync.Once
	grown atomic.Bool
}

// hasRoomForBatches has this process's table of descriptors grown meanwhile. With threads that takes milliseconds.
func hasRoomForBatches() bool {
	descriptorTable.grow.Do(func() { go growDescriptorTable() })
	return descriptorTable.grown.Load()
}

func growDescriptorTable() {
	const room = 4 * disposalBatch
	low, err := unix.Open("/", unix.O_PATH|unix.O_CLOEXEC, 0)
	if err != nil {
		return
	}
	defer unix.Close(low)
	high, err := unix.FcntlInt(uintptr(low), unix.F_DUPFD_CLOEXEC, room)
	if err != nil {
		return
	}
	_ = unix.Close(high)
	descriptorTable.grown.Store(true)
}
