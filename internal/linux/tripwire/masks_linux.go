package tripwire

import (
	"cmp"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/fuse"
)

// The broker answers each use of a masked file with a sealed copy. An open file keeps the one that it got.

func (s *server) examineMask(r fuse.Request, n *node) {
	s.report(r, Trip{Kind: MaskExamined, Mask: n.mask}, func(_ unix.Errno, file int) {
		if n.showCopy(file) {
			_ = unix.Close(file)
		}
		s.conn.ReplyAttr(r.ID, n.entry())
	})
}

func (s *server) openMask(r fuse.Request, n *node) {
	s.report(r, Trip{Kind: MaskOpened, Mask: n.mask}, func(errno unix.Errno, file int) {
		if n.showCopy(file) {
			s.temp.openMasks++
			s.conn.ReplyOpen(r.ID, uint64(file))
			return
		}
		s.conn.Fail(r.ID, cmp.Or(errno, unix.EACCES))
	})
}

// showCopy gives the node the size, mode and times of a file. It returns false for noFile.
func (n *node) showCopy(file int) bool {
	var stat unix.Stat_t
	if unix.Fstat(file, &stat) != nil {
		return false
	}
	a := &n.attr
	a.Size, a.Blocks, a.Mode = uint64(stat.Size), uint64(stat.Blocks), stat.Mode
	a.Accessed, a.AccessedNano = stat.Atim.Sec, uint32(stat.Atim.Nsec)
	a.Modified, a.ModifiedNano = stat.Mtim.Sec, uint32(stat.Mtim.Nsec)
	a.Changed, a.ChangedNano = stat.Ctim.Sec, uint32(stat.Ctim.Nsec)
	return true
}

func (s *server) read(r fuse.Request) {
	offset, size := r.Span()
	data := make([]byte, size)
	n, err := unix.Pread(int(r.Handle()), data, int64(offset))
	if err != nil {
		s.conn.Fail(r.ID, unix.EIO)
		return
	}
	s.conn.Reply(r.ID, data[:n])
}
