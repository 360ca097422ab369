package broker

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// landlockNetwork is the socketTier of a sandbox without namespaces, which has the host's network.
// The broker makes every socket and every connection.
type landlockNetwork struct {
	connector *connector
	files     *landlockFiles
	sockets   *sockets
}

func (*landlockNetwork) isPrivate(string, access.Verdict) bool { return false }
func (*landlockNetwork) hasRelayAt(uint16) bool                { return false }

func (n *landlockNetwork) borrowSocket(r *request) (int, error) { return n.sockets.borrow(r) }

// connected lets go of the kept copy, which would keep the connection open. That of a datagram socket is needed.
func (n *landlockNetwork) connected(socket int) {
	var stat unix.Stat_t
	if unix.Fstat(socket, &stat) == nil && socketOption(socket, unix.SO_TYPE) != unix.SOCK_DGRAM {
		n.connector.tasks.post(func() { n.sockets.drop(stat.Ino) })
	}
}

func (n *landlockNetwork) ownsSocket(socket sockdiag.Unix) bool {
	return n.sockets.serves(socket.Socket) || n.sockets.takesDatagrams(socket.Socket)
}

func (n *landlockNetwork) ownsServers(inodes []uint32) bool {
	for _, inode := range inodes {
		if !n.sockets.owns(inode) {
			return false
		}
	}
	return len(inodes) > 0
}

// finishConnect is for a connect that the gateway does not take. Only the command's own servers are reached.
func (n *landlockNetwork) finishConnect(r *request, to address, file *place) answer {
	if to != nil && n.sockets.unixDatagramSocket(r) != nil {
		return n.finishUnixConnect(r, to)
	}
	peer, internet := to.internet()
	name := to.unixName()
	switch {
	case to == nil:
		return answer(unix.EINVAL)
	case to.family() == unix.AF_NETLINK:
		return succeed // to the kernel, as it is anyway
	case to.family() == unix.AF_UNSPEC:
		return n.disconnect(r, to)
	case isAbstract(name) && !n.connector.ownsAbstract(name):
		return answer(unix.ECONNREFUSED)
	case name != "":
		return n.connector.connect(r, to, file)
	case !internet:
		return answer(unix.EAFNOSUPPORT)
	}
	socket, err := n.borrowSocket(r)
	if err != nil {
		return answerFor(err)
	}
	defer unix.Close(socket)
	listeners, _ := n.connector.diag.Listeners(unix.IPPROTO_TCP, peer)
	kind, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_TYPE)
	switch {
	case !peer.Addr().IsLoopback():
		return unreachable
	case kind == unix.SOCK_STREAM && peer.Port() == netns.NamesPort:
		return n.connectNames(r, socket, peer)
	case kind == unix.SOCK_STREAM && !n.ownsServers(listeners):
		return answer(unix.ECONNREFUSED)
	}
	return n.connector.connect(r, to.at(peer.Addr()), nil)
}

// disconnect is for UDP. It can give up the socket's port, so it must not overlap with a send.
func (n *landlockNetwork) disconnect(r *request, nowhere address) answer {
	socket, ok := n.sockets.datagramSocket(r)
	if !ok || !r.mayActFor() {
		return answer(unix.EAFNOSUPPORT)
	}
	return answer(nowhere.pass(unix.SYS_CONNECT, socket))
}

// connectNames joins a socket to the sandbox's own name server.
func (n *landlockNetwork) connectNames(r *request, borrowed int, peer netip.AddrPort) answer {
	socket, err := unix.FcntlInt(uintptr(borrowed), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	listener, id := r.listener, r.ID
	n.connector.tasks.start(func() {
		err := n.connector.gateway.ConnectNames(socket, peer)
		if isUnderWay(err) {
			n.connected(socket)
		}
		_ = unix.Close(socket)
		reply(listener, id, answerFor(err))
	})
	return answered
}
