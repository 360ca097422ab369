package broker

import (
	"errors"
	"os"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/kernel/proctree"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

const (
	maxKept      = 512
	maxListening = 1 << 16
	// socketTypeMask takes the flags off the type argument of socket(2).
	socketTypeMask = 0xf
)

// sockets makes the command's sockets, tied to the host's loopback for good. It keeps a copy of each
// until that connects or listens, as a container's filter forbids taking a descriptor from a process.
type sockets struct {
	supervisor int
	peers      *Peers
	// kept is by inode.
	kept map[uint64]*keptSocket
	// listening has the inodes of the command's own servers.
	listening map[uint32]bool
	// twins has the inode of each unix datagram socket, by that of its twin.
	twins map[uint32]uint64
}

// A keptSocket is for datagrams, or has neither connected nor begun to listen.
type keptSocket struct {
	fd int
	// held is the symlink of /proc at which the command last had it.
	held       string
	isDatagram bool
	// twin is nil except for a unix datagram socket.
	twin *twin
}

func newSockets(supervisor int, peers *Peers) *sockets {
	return &sockets{
		supervisor: supervisor,
		peers:      peers,
		kept:       map[uint64]*keptSocket{},
		listening:  map[uint32]bool{},
		twins:      map[uint32]uint64{},
	}
}

// supportsSocket is true of unix sockets, TCP and UDP.
func supportsSocket(family, kind, protocol int) bool {
	if family == unix.AF_UNIX {
		return true
	}
	switch kind & socketTypeMask {
	case unix.SOCK_STREAM:
		return protocol == 0 || protocol == unix.IPPROTO_TCP
	case unix.SOCK_DGRAM:
		return protocol == 0 || protocol == unix.IPPROTO_UDP
	}
	return false
}

func (s *sockets) create(r *request) answer {
	family, kind, protocol := int(int32(r.Args[0])), int(int32(r.Args[1])), int(int32(r.Args[2]))
	if !supportsSocket(family, kind, protocol) {
		return answer(unix.EPROTONOSUPPORT)
	}
	if len(s.kept) >= maxKept/8 {
		s.dropClosed()
	}
	if len(s.kept) >= maxKept {
		return answer(unix.ENOBUFS)
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return answerFor(err)
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	if family != unix.AF_UNIX {
		err = errors.Join(err, netns.TieToLoopback(fd))
	}
	kept, wanted := &keptSocket{fd: fd, isDatagram: kind&socketTypeMask == unix.SOCK_DGRAM}, -1
	if err == nil && kept.isDatagram && family == unix.AF_UNIX {
		kept.twin, err = newTwin()
	}
	if err != nil {
		return answerFor(errors.Join(err, unix.Close(fd)))
	}
	if kept.twin != nil {
		s.twins[kept.twin.inode] = stat.Ino
	}
	if kept.isDatagram {
		// The broker sends in its place. For UDP this says ENOTCONN, and takes effect.
		_ = unix.Shutdown(fd, unix.SHUT_WR)
		wanted = freeDatagramFD(r.Caller())
		s.peers.addServer(s.supervisor, uint32(stat.Ino))
	}
	holder := notify.Thread(r.Caller().Process())
	given := r.listener.ReturnFileAs(r.ID, fd, wanted, kind&unix.SOCK_CLOEXEC != 0)
	kept.held = holder.FDPath(given)
	s.kept[stat.Ino] = kept
	return answered
}

func (s *sockets) listen(r *request) answer {
	inode := socketOf(r)
	if kept := s.kept[inode]; kept != nil && kept.isDatagram {
		return answer(unix.EOPNOTSUPP)
	}
	if s.kept[inode] != nil && len(s.listening) < maxListening {
		s.listening[uint32(inode)] = true
		s.peers.addServer(s.supervisor, uint32(inode))
	}
	s.drop(inode)
	return proceed
}

func (s *sockets) borrow(r *request) (int, error) {
	inode := socketOf(r)
	if kept := s.kept[inode]; kept != nil {
		return unix.FcntlInt(uintptr(kept.fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if inode == 0 {
		return -1, unix.ENOTSOCK
	}
	return -1, unix.EISCONN
}

// datagramSocket returns the kept copy, if the call is on a UDP socket.
func (s *sockets) datagramSocket(r *request) (fd int, ok bool) {
	if len(s.kept) == 0 {
		return -1, false
	}
	kept := s.kept[socketOf(r)]
	if kept == nil || !kept.isDatagram || kept.twin != nil {
		return -1, false
	}
	return kept.fd, true
}

// mayBeClosed reports whether a kept socket is no longer where the command last had it.
func (s *sockets) mayBeClosed(inode uint32) bool {
	kept := s.kept[uint64(inode)]
	return kept != nil && socketAt(kept.held) != uint64(inode)
}

// serves reports whether a socket is a server of the command, or of another run in its lasting sandbox.
func (s *sockets) serves(inode uint32) bool { return s.listening[inode] || s.peers.Serves(inode) }

// takesDatagrams reports whether a socket is a unix datagram socket of the command's, or the twin of one.
func (s *sockets) takesDatagrams(inode uint32) bool {
	kept := s.kept[uint64(inode)]
	return kept != nil && kept.twin != nil || s.twins[inode] != 0
}

// owns reports whether a socket is one of those servers, or the command's and has not connected.
func (s *sockets) owns(inode uint32) bool { return s.serves(inode) || s.kept[uint64(inode)] != nil }

func (s *sockets) drop(inode uint64) {
	if kept := s.kept[inode]; kept != nil {
		if kept.isDatagram {
			s.peers.dropServer(s.supervisor, uint32(inode))
		}
		if kept.twin != nil {
			delete(s.twins, kept.twin.inode)
			kept.twin.close()
		}
		_ = unix.Close(kept.fd)
		delete(s.kept, inode)
	}
}

// dropClosed lets go of those that none of the run's processes holds, and so of their ports.
func (s *sockets) dropClosed() {
	lost := map[uint64]*keptSocket{}
	for inode, kept := range s.kept {
		if socketAt(kept.held) != inode {
			lost[inode] = kept
		}
	}
	if len(lost) == 0 {
		return
	}
	for _, pid := range proctree.Below(s.supervisor) {
		dir := notify.Thread(pid).Proc("fd/")
		entries, _ := os.ReadDir(dir)
		for _, entry := range entries {
			inode := socketAt(dir + entry.Name())
			if kept := lost[inode]; kept != nil {
				kept.held = dir + entry.Name()
				delete(lost, inode)
			}
		}
	}
	for inode := range lost {
		s.drop(inode)
	}
}

func (s *sockets) close() {
	for inode := range s.kept {
		s.drop(inode)
	}
}

// socketOf returns the inode of the socket that a call is on, or zero.
func socketOf(r *request) uint64 { return socketAt(r.Caller().FDPath(int(int32(r.Args[0])))) }

func socketAt(path string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return 0
	}
	return stat.Ino
}
