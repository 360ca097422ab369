package observer

import (
	"errors"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// unreachable is the answer for a host that is not allowed. Fewer programs
// retry it than a refusal or a time-out.
const unreachable = answer(unix.ENETUNREACH)

// reachHost judges a call to an internet address. If the command swaps the
// address and the kernel goes on, the sandbox's network still leads nowhere.
func (o *Observer) reachHost(r *request, peer netip.AddrPort) answer {
	to, outside := o.Gateway.Target(peer)
	loopback := peer.Addr().IsLoopback()
	// Nothing would answer a connection that the command makes to the relay by itself.
	if o.Bare == nil && peer.Port() == netns.RelayPort && (!outside || loopback && !o.Rules.Hosts.Allows(to) && !listensOnHost(unix.IPPROTO_TCP, peer)) {
		return answer(unix.ECONNREFUSED)
	}
	// Programs connect a UDP socket to port 0 only to learn a route.
	if !outside || peer.Port() == 0 || loopback && peer.Port() == netns.NamesPort {
		return proceed
	}
	socket, err := o.borrowSocket(r)
	if err != nil {
		return proceed
	}
	defer unix.Close(socket)
	protocol, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	stream := protocol == unix.IPPROTO_TCP || protocol == unix.IPPROTO_MPTCP
	if protocol != unix.IPPROTO_UDP {
		protocol = unix.IPPROTO_TCP
	}
	const stateClosed = 7
	if info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO); err == nil && info.State != stateClosed {
		return proceed // the kernel ignores the address
	}
	if loopback && o.listensInside(uint8(protocol), peer) {
		return proceed
	}
	if loopback && slices.Contains(o.Published, peer.Port()) {
		return proceed // what listens on the host only leads back here
	}
	allowed, carried := o.Rules.Hosts.Allows(to), stream && r.action == actConnect
	switch {
	case allowed && carried:
		return o.carry(r, socket, peer, to)
	case loopback && !listensOnHost(uint8(protocol), peer):
		return proceed
	case allowed && stream:
		return answer(unix.EOPNOTSUPP) // TCP Fast Open, from which programs fall back to connect
	case stream:
		o.deny(r, cordon.OpConnect, to.String(), cordon.RuleNetwork, needHost(to))
	case r.action == actConnect && to.Name != "":
		// Resolvers do this to sort their answers, and send nothing.
	case allowed:
		o.deny(r, cordon.OpConnect, to.String(), cordon.RuleNotTCP)
	default:
		o.deny(r, cordon.OpConnect, to.String(), cordon.RuleNetwork)
	}
	if loopback {
		return answer(unix.ECONNREFUSED)
	}
	return unreachable
}

// needHost asks once for the two addresses of localhost.
func needHost(to hosts.Target) access.Need {
	if to.Addr == netip.IPv6Loopback() {
		to.Addr = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return access.Need{Op: cordon.OpConnect, Path: to.String()}
}

// carry leaves the call waiting while the gateway dials, so that it ends as the
// real connection does.
func (o *Observer) carry(r *request, borrowed int, peer netip.AddrPort, to hosts.Target) answer {
	if !o.Listener.Waiting(r.ID) {
		return answered
	}
	socket, err := unix.FcntlInt(uintptr(borrowed), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	call, allowed := r.Call, o.Rules.Hosts
	o.working.Go(func() {
		err := o.Gateway.Connect(allowed, socket, peer, func() { o.reply(call.ID, answer(unix.EINPROGRESS)) })
		o.settled(socket, err)
		_ = unix.Close(socket)
		nearby, refused := errors.AsType[*egress.NearbyError](err)
		if !refused {
			o.reply(call.ID, answerFor(err))
			return
		}
		o.inbox.post(func() {
			o.serve(call, func(r *request) answer {
				if o.Rules.Hosts.Lists(nearby.Address) {
					return o.judge(r) // granted in the meantime
				}
				o.deny(r, cordon.OpConnect, to.String(), cordon.RulePrivateAddress, needHost(nearby.Address))
				return unreachable
			})
		})
	})
	return answered
}

// listensInside also counts the other loopback address, which a client of
// "localhost" tries next.
func (o *Observer) listensInside(protocol uint8, peer netip.AddrPort) bool {
	other := netip.IPv6Loopback()
	if peer.Addr().Is6() {
		other = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	}
	return peer.Port() != netns.RelayPort && slices.ContainsFunc([]netip.Addr{peer.Addr(), other}, func(ip netip.Addr) bool {
		inodes, _ := o.Network.Listeners(protocol, netip.AddrPortFrom(ip, peer.Port()))
		return len(inodes) > 0 && (o.Bare == nil || o.ownServer(inodes))
	})
}

func listensOnHost(protocol uint8, peer netip.AddrPort) bool {
	return onHostNetwork(func(host DiagConn) bool {
		listens, _ := host.Listens(protocol, peer)
		return listens
	})
}
