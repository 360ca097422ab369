package broker

import (
	"time"

	"golang.org/x/sys/unix"
)

const (
	// burstRemovals in a row are left to the kernel, so that a file that goes by itself is freed at once.
	burstRemovals = 64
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
// That makes up for the time that the command waits for the broker.
type disposal struct {
	*sandbox
	// streak counts the removals since the last other change.
	streak int
	batch  []int
	since  time.Time
	// closed is closed when the last batch is. It is nil before the first.
	closed chan struct{}
	// suited says by device whether its files may be held.
	suited map[uint64]bool
}

// hold comes before an allowed removal.
func (d *disposal) hold(r *request, p *place) {
	d.streak++
	if d.streak <= burstRemovals || !isWorthHolding(p) {
		return
	}
	if d.closed == nil {
		d.inBackground(d.growDescriptorTable)
	}
	if len(d.batch) == disposalBatch || r.Now.Sub(d.since) > maxDisposalDelay {
		d.passOn(r.Now)
	}
	if suited, known := d.suited[p.Stat.Dev]; len(d.batch) == disposalBatch || known && !suited {
		return
	}
	file, err := d.view.OpenInOpenDir(p.Path)
	if err != nil {
		return
	}
	if !d.suits(p.Stat.Dev, file) {
		_ = unix.Close(file)
		return
	}
	d.batch = append(d.batch, file)
}

func isWorthHolding(p *place) bool {
	return p.Is(unix.S_IFDIR) || p.Is(unix.S_IFREG) && p.Stat.Nlink == 1 && p.Stat.Size <= maxDisposedSize
}

// suits is false for NFS and FUSE, among others, which give an open file another name instead of removing it.
func (d *disposal) suits(device uint64, file int) bool {
	if suited, known := d.suited[device]; known {
		return suited
	}
	var fs unix.Statfs_t
	_ = unix.Fstatfs(file, &fs) // or the type is none of these
	switch fs.Type {
	case unix.EXT4_SUPER_MAGIC, unix.XFS_SUPER_MAGIC, unix.BTRFS_SUPER_MAGIC, unix.F2FS_SUPER_MAGIC:
		d.suited[device] = true
	default:
		d.suited[device] = false
	}
	return d.suited[device]
}

// growDescriptorTable makes room for two batches. In a process with threads each growth takes milliseconds.
func (d *disposal) growDescriptorTable() {
	const room = 4 * disposalBatch
	if high, err := unix.FcntlInt(uintptr(d.listener), unix.F_DUPFD_CLOEXEC, room); err == nil {
		_ = unix.Close(high)
	}
}

// passOn has the batch closed, unless the last one is not yet.
func (d *disposal) passOn(now time.Time) {
	select {
	case <-d.closed:
	default:
		return
	}
	batch := d.batch
	d.batch, d.since = make([]int, 0, disposalBatch), now
	d.inBackground(func() { closeAll(batch) })
}

func (d *disposal) inBackground(work func()) {
	done := make(chan struct{})
	d.closed = done
	go func() {
		defer close(done)
		work()
	}()
}

// end frees all that is held. It comes before any other change, which may need the space, and when the command is quiet.
func (d *disposal) end() {
	d.streak = 0
	if d.closed != nil {
		closeAll(d.batch)
		d.batch = d.batch[:0]
		<-d.closed
	}
}
