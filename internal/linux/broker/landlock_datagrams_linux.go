package broker

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

// A datagram names its receiver in memory, and another thread can swap the socket behind a descriptor. So each UDP
// socket of the command's is shut for sending, which cannot be undone. The broker sends a copy of each datagram
// from a twin: a socket with the same address, which lasts for that one send.

// The filter cannot tell a write to a UDP socket from any other, except by its descriptor. So those sockets
// get the last numbers that select can take. Under another number, only sends that name an address work.
const (
	firstDatagramFD = 960
	datagramFDs     = 64
)

func datagramRules() (rules []seccomp.Rule) {
	inRange := seccomp.Masked(0, ^uint32(datagramFDs-1), firstDatagramFD)
	for _, call := range []uint32{unix.SYS_WRITE, unix.SYS_WRITEV, unix.SYS_SENDTO} {
		rules = append(rules, notify.Rule(call, inRange))
	}
	return rules
}

// freeDatagramFD returns one of those numbers, or -1. It takes none that
// the caller's other threads are about to reach, as that would close their file.
func freeDatagramFD(caller notify.Thread) int {
	isFree := func(fd int) bool { return errors.Is(unix.Lstat(caller.FDPath(fd), new(unix.Stat_t)), unix.ENOENT) }
	if !isFree(firstDatagramFD - 1) {
		return -1
	}
	for fd := firstDatagramFD + datagramFDs - 1; fd >= firstDatagramFD; fd-- {
		if isFree(fd) {
			return fd
		}
	}
	return -1
}

// finishSend sends what a call has for a datagram socket. On any other socket, a send reaches only its peer.
func (n *landlockNetwork) finishSend(r *request) answer {
	if n.sockets.unixDatagramSocket(r) != nil {
		return n.finishUnixSend(r, r.Now)
	}
	socket, ok := n.sockets.datagramSocket(r)
	if !ok {
		return proceed
	}
	return sendMessages(r, func(index int) (int, error) { return n.send(r, socket, index) })
}

// A sender sends one of a call's datagrams.
type sender func(index int) (size int, _ error)

func sendMessages(r *request, send sender) answer {
	count, flags := r.Messages()
	if flags&(unix.MSG_MORE|unix.MSG_OOB) != 0 {
		return answer(unix.EOPNOTSUPP)
	}
	if r.Number == unix.SYS_SENDMMSG {
		return sendSeveral(r, send, count)
	}
	size, err := send(0)
	if err != nil {
		return answerFor(err)
	}
	return r.returnValue(size)
}

// sendSeveral stops at an error, which is the call's result only if nothing was sent.
func sendSeveral(r *request, send sender, count int) answer {
	memory, err := r.Caller().OpenMemory()
	if err != nil {
		return answerFor(err)
	}
	defer memory.Close()
	for sent := range count {
		size, err := send(sent)
		if err == nil {
			_, err = memory.WriteAt(binary.NativeEndian.AppendUint32(nil, uint32(size)), int64(r.SentCountAt(sent)))
		}
		if err != nil && sent == 0 {
			return answerFor(err)
		}
		if err != nil {
			return r.returnValue(sent)
		}
	}
	return r.returnValue(count)
}

// send copies one of the call's datagrams, judges the copy, and sends it.
func (n *landlockNetwork) send(r *request, socket, index int) (size int, _ error) {
	message, err := r.Message(index)
	if err != nil {
		return 0, err
	}
	if !r.mayActFor() {
		return 0, unix.EINTR
	}
	to, err := receiverOf(socket, message.To)
	if err != nil {
		return 0, err
	}
	// That an earlier datagram was refused, for one.
	if pending := socketOption(socket, unix.SO_ERROR); pending != 0 {
		return 0, unix.Errno(pending)
	}
	from, err := senderFor(socket, to.Addr())
	if err != nil {
		return 0, err
	}
	listens, err := n.checkReceiver(to)
	if err != nil {
		return 0, err
	}
	if !listens {
		// The datagram is still sent, so that its sender learns of the refusal. Nobody must take the port meanwhile.
		holder, err := deafSocket(to, func(int) error { return nil })
		if err != nil {
			return len(message.Data), nil // it is lost, as a datagram may be
		}
		defer unix.Close(holder)
	}
	return len(message.Data), sendFromTwin(socket, from, to, message)
}

// checkReceiver fails unless all sockets that could get a datagram are the command's.
// The broker has a copy of each, so none can give its port to the host before the send.
func (n *landlockNetwork) checkReceiver(to netip.AddrPort) (listens bool, _ error) {
	if !to.Addr().IsLoopback() {
		return false, unix.ENETUNREACH
	}
	inodes, err := n.connector.diag.Listeners(unix.IPPROTO_UDP, to)
	if err == nil && slices.ContainsFunc(inodes, n.sockets.mayBeClosed) {
		n.sockets.dropClosed()
		inodes, err = n.connector.diag.Listeners(unix.IPPROTO_UDP, to)
	}
	switch {
	case err != nil:
		return false, err
	case n.ownsServers(inodes):
		return true, nil
	// The name server has only TCP here, and a resolver must not wait for it.
	case len(inodes) > 0, to.Port() == netns.NamesPort:
		return false, unix.ECONNREFUSED
	}
	return false, nil
}

func receiverOf(socket int, named address) (netip.AddrPort, error) {
	if named == nil {
		peer, err := unix.Getpeername(socket)
		if err != nil {
			return netip.AddrPort{}, unix.EDESTADDRREQ
		}
		return addrPortOf(peer), nil
	}
	to, ok := named.internet()
	if !ok || to.Port() == 0 {
		return to, unix.EINVAL
	}
	return to, nil
}

// senderFor returns a socket's address in the receiver's family. Like a first send, it gives the socket a port.
func senderFor(socket int, to netip.Addr) (netip.AddrPort, error) {
	name, err := unix.Getsockname(socket)
	if err == nil && addrPortOf(name).Port() == 0 {
		_ = unix.Bind(socket, name) // another thread may have come first
		name, err = unix.Getsockname(socket)
	}
	if err != nil {
		return netip.AddrPort{}, err
	}
	from := addrPortOf(name)
	switch {
	case from.Port() == 0:
		return from, unix.EAGAIN
	case from.Addr().Is4() == to.Is4():
		return from, nil
	case from.Addr().Is4():
		return from, unix.EAFNOSUPPORT
	}
	onlySix, _ := unix.GetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY)
	if onlySix != 0 || !from.Addr().IsUnspecified() {
		return from, unix.ENETUNREACH
	}
	return netip.AddrPortFrom(netip.IPv4Unspecified(), from.Port()), nil
}

func sendFromTwin(socket int, from, to netip.AddrPort, message notify.Message) error {
	// Two sockets share a port only if both agree to, at the time of the second bind.
	if socketOption(socket, unix.SO_REUSEADDR) == 0 {
		_ = unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
		defer unix.SetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_REUSEADDR, 0) //nolint:errcheck // it cannot fail
	}
	twin, err := deafSocket(from, func(twin int) error {
		copyOptions(socket, twin)
		return unix.SetsockoptInt(twin, unix.SOL_SOCKET, unix.SO_REUSEADDR, 1)
	})
	if err != nil {
		return err
	}
	defer unix.Close(twin)
	_, err = unix.SendmsgN(twin, message.Data, harmlessControls(message.Control), sockaddrOf(to), unix.MSG_DONTWAIT)
	return err
}

// deafSocket binds a UDP socket that gets nothing, as it is connected to a port from which nothing comes.
func deafSocket(at netip.AddrPort, prepare func(socket int) error) (int, error) {
	const silentPort = 1
	family, peer := unix.AF_INET, ipv4Loopback()
	if at.Addr().Is6() {
		family, peer = unix.AF_INET6, netip.IPv6Loopback()
	}
	socket, err := unix.Socket(family, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return -1, err
	}
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 1) // fails for an IPv4 socket
	err = errors.Join(netns.TieToLoopback(socket), prepare(socket))
	if err == nil {
		err = unix.Bind(socket, sockaddrOf(at))
	}
	if err == nil {
		err = unix.Connect(socket, sockaddrOf(netip.AddrPortFrom(peer, silentPort)))
	}
	if err != nil {
		return -1, errors.Join(err, unix.Close(socket))
	}
	return socket, nil
}

type option struct{ level, name int }

// datagramOptions shape a datagram without changing where it goes.
// The numbers hold for an option of a socket, and for a control message.
var datagramOptions = []option{
	{unix.IPPROTO_IP, unix.IP_TOS},
	{unix.IPPROTO_IP, unix.IP_TTL},
	{unix.IPPROTO_IPV6, unix.IPV6_TCLASS},
	{unix.IPPROTO_UDP, unix.UDP_SEGMENT},
}

func copyOptions(from, to int) {
	for _, o := range append([]option{{unix.SOL_SOCKET, unix.SO_REUSEPORT}}, datagramOptions...) {
		if value, _ := unix.GetsockoptInt(from, o.level, o.name); value > 0 {
			_ = unix.SetsockoptInt(to, o.level, o.name, value) // it may be the other family's
		}
	}
}

// harmlessControls leaves out the control messages that choose a route, or take a right that the broker may have.
func harmlessControls(all []byte) (kept []byte) {
	for len(all) >= unix.SizeofCmsghdr {
		header, data, rest, err := unix.ParseOneSocketControlMessage(all)
		if err != nil {
			break
		}
		if slices.Contains(datagramOptions, option{int(header.Level), int(header.Type)}) {
			padded := make([]byte, unix.CmsgSpace(len(data)))
			copy(padded, all[:header.Len])
			kept = append(kept, padded...)
		}
		all = rest
	}
	return kept
}

func socketOption(socket, name int) int {
	value, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, name)
	return value
}
