package observer

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// A bare sandbox has the host's network. So the observer makes its sockets, tied
// to the loopback for good, and connects them. It keeps a copy of each until
// then, as a container's filter forbids taking a descriptor from a process.

type sockets struct {
	kept map[uint64]*keptSocket
	// listening has the inodes of the command's own servers.
	listening map[uint32]bool
}

// A keptSocket is one that has neither connected nor begun to listen.
type keptSocket struct {
	fd int
	// held is the link of /proc at which the command last had it.
	held string
}

const (
	maxKept      = 512
	maxListening = 1 << 16
)

func (s *sockets) drop(inode uint64) {
	if kept := s.kept[inode]; kept != nil {
		_ = unix.Close(kept.fd)
		delete(s.kept, inode)
	}
}

func socketAt(path string) uint64 {
	var stat unix.Stat_t
	if unix.Stat(path, &stat) != nil || stat.Mode&unix.S_IFMT != unix.S_IFSOCK {
		return 0
	}
	return stat.Ino
}

// dropClosed lets go of those that none of the run's processes holds, and so of their ports.
func (b *Bare) dropClosed() {
	lost := map[uint64]*keptSocket{}
	for inode, kept := range b.sockets.kept {
		if socketAt(kept.held) != inode {
			lost[inode] = kept
		}
	}
	if len(lost) == 0 {
		return
	}
	for _, pid := range proctree.Below(b.Supervisor) {
		folder := "/proc/" + strconv.Itoa(pid) + "/fd/"
		entries, _ := os.ReadDir(folder)
		for _, entry := range entries {
			if inode := socketAt(folder + entry.Name()); lost[inode] != nil {
				lost[inode].held = folder + entry.Name()
				delete(lost, inode)
			}
		}
	}
	for inode := range lost {
		b.sockets.drop(inode)
	}
}

func (o *Observer) makeSocket(r *request) answer {
	const typeMask = 0xf
	family, kind, protocol, s := int(int32(r.Args[0])), int(int32(r.Args[1])), int(int32(r.Args[2])), &o.Bare.sockets
	datagram := kind&typeMask == unix.SOCK_DGRAM
	if tcp := kind&typeMask == unix.SOCK_STREAM && (protocol == 0 || protocol == unix.IPPROTO_TCP); family != unix.AF_UNIX && !tcp &&
		(!datagram || protocol != 0 && protocol != unix.IPPROTO_UDP) {
		return answer(unix.EPROTONOSUPPORT)
	}
	if len(s.kept) >= maxKept/8 {
		o.Bare.dropClosed()
	}
	if len(s.kept) >= maxKept {
		return answer(unix.ENOBUFS)
	}
	fd, err := unix.Socket(family, kind|unix.SOCK_CLOEXEC, protocol)
	if err != nil {
		return answerFor(err)
	}
	var stat unix.Stat_t
	if err = unix.Fstat(fd, &stat); family != unix.AF_UNIX {
		err = errors.Join(err, netns.TieToLoopback(fd))
	}
	if err != nil {
		return answerFor(errors.Join(err, unix.Close(fd)))
	}
	// A datagram names its receiver where that cannot be checked. This cannot be undone, and fails each send.
	if datagram {
		_ = unix.Shutdown(fd, unix.SHUT_WR) // it says ENOTCONN, and takes effect
	}
	holder := "/proc/" + strconv.Itoa(r.process()) + "/fd/"
	s.kept[stat.Ino] = &keptSocket{fd, holder + strconv.Itoa(o.Listener.ReturnFile(r.ID, fd, kind&unix.SOCK_CLOEXEC != 0))}
	return answered
}

func (r *request) socket() uint64 {
	return socketAt(r.proc("fd/" + strconv.Itoa(int(int32(r.Args[0])))))
}

// borrowSocket returns a copy of the socket that a call is on.
func (o *Observer) borrowSocket(r *request) (int, error) {
	if o.Bare == nil {
		return r.borrow(r.descriptor(1))
	}
	inode := r.socket()
	if kept := o.Bare.sockets.kept[inode]; kept != nil {
		return unix.FcntlInt(uintptr(kept.fd), unix.F_DUPFD_CLOEXEC, 0)
	}
	if inode == 0 {
		return -1, unix.ENOTSOCK
	}
	return -1, unix.EISCONN
}

// settled lets go of a socket whose connect has ended like this. A copy would keep the connection open.
func (o *Observer) settled(socket int, outcome error) {
	var stat unix.Stat_t
	if o.Bare != nil && (outcome == nil || errors.Is(outcome, unix.EINPROGRESS)) && unix.Fstat(socket, &stat) == nil {
		o.inbox.post(func() { o.Bare.sockets.drop(stat.Ino) })
	}
}

func (o *Observer) listen(r *request) answer {
	s, inode := &o.Bare.sockets, r.socket()
	if s.kept[inode] != nil && len(s.listening) < maxListening {
		s.listening[uint32(inode)] = true
	}
	s.drop(inode)
	return proceed
}

// ownServer reports whether only the command's servers would answer, and one of them does.
func (o *Observer) ownServer(inodes []uint32) bool {
	s := &o.Bare.sockets
	return len(inodes) > 0 && !slices.ContainsFunc(inodes, func(inode uint32) bool { return !s.listening[inode] && s.kept[uint64(inode)] == nil })
}

// owns reports whether a unix socket that this network has is the sandbox's.
func (o *Observer) owns(socket Unix) bool {
	return o.Bare == nil || o.Bare.sockets.listening[socket.Socket]
}

// connectBare is for a connect that the policy has no objection to and does not carry. Only the command's own servers are reached.
func (o *Observer) connectBare(r *request, to address, file *place) answer {
	peer, internet := to.internet()
	switch name := to.unixName(); {
	case to == nil:
		return answer(unix.EINVAL)
	case to.family() == unix.AF_NETLINK:
		return succeed // to the kernel, as it is anyway
	case name != "" && name[0] != 0, name != "" && o.ownAbstract(name):
		return o.connect(r, to, file)
	case name != "":
		return answer(unix.ECONNREFUSED)
	case !internet:
		return answer(unix.EAFNOSUPPORT)
	}
	socket, err := o.borrowSocket(r)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(socket)
	listeners, _ := o.Network.Listeners(unix.IPPROTO_TCP, peer)
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	switch {
	case !peer.Addr().IsLoopback():
		return unreachable
	case kind == unix.SOCK_STREAM && peer.Port() == netns.NamesPort:
		return o.lookUp(r, socket, peer)
	case kind == unix.SOCK_STREAM && !o.ownServer(listeners):
		return answer(unix.ECONNREFUSED)
	}
	return o.connect(r, to.at(peer.Addr()), nil)
}

// at returns the address with the host that was judged: the kernel takes "any" for whichever the socket is bound to.
func (a address) at(host netip.Addr) address {
	if exact := host.As16(); a.family() == unix.AF_INET {
		copy(a[4:8], exact[12:])
	} else {
		copy(a[8:24], exact[:])
	}
	return a
}

func (o *Observer) ownAbstract(name string) bool {
	bound, _ := o.Network.Bound()
	return slices.ContainsFunc(bound, func(socket Unix) bool { return socket.Name == name && o.owns(socket) }) &&
		!slices.ContainsFunc(bound, func(socket Unix) bool { return socket.Name == name && socket.Listens && !o.owns(socket) })
}

// lookUp joins a socket to the sandbox's own name server.
func (o *Observer) lookUp(r *request, borrowed int, peer netip.AddrPort) answer {
	socket, err := unix.FcntlInt(uintptr(borrowed), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	id := r.ID
	o.working.Go(func() {
		outcome := o.Gateway.ConnectNames(socket, peer)
		o.settled(socket, outcome)
		_ = unix.Close(socket)
		o.reply(id, answerFor(outcome))
	})
	return answered
}
