package broker

import (
	"errors"
	"net/netip"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/policy/presets"
)

// unreachable is the answer for a host that is not allowed. Fewer programs
// retry it than a refusal or a timeout.
const unreachable = answer(unix.ENETUNREACH)

// network judges the calls that connect or send to an address.
type network struct {
	*connector
	denier    *denier
	published func(port uint16) bool
	binding   func()
	pushRule  func(url string, to hosts.Target) string
}

func (n *network) reach(r *request) answer {
	to := address(r.SocketAddress())
	peer, internet := to.internet()
	name := to.unixName()
	var file *place
	outcome := proceed
	switch {
	case internet:
		outcome = n.reachHost(r, peer)
	case isAbstract(name):
		n.explainAbstract(r, name)
	case name != "":
		file = n.resolve(r, name, true)
		if restricted := n.restrictedTwin(r, file); restricted != nil {
			return n.connect(r, to, restricted)
		}
		outcome = n.reachFile(r, file)
	}
	if outcome != proceed {
		return outcome
	}
	if r.Action != notify.Connect {
		return n.tier.finishSend(r)
	}
	return n.tier.finishConnect(r, to, file)
}

// restrictedTwin returns gpg-agent's restricted socket, if that is allowed and the call connects to the main one,
// which is not. gpg cannot be told to use another.
func (n *network) restrictedTwin(r *request, socket *place) *place {
	if socket == nil || r.Action != notify.Connect || n.rules().SocketAllowed(socket.Path) {
		return nil
	}
	twin := presets.RestrictedSocket(socket.Path)
	if twin == "" || !slices.Contains(n.rules().Sockets, twin) {
		return nil
	}
	return n.resolve(r, twin, false)
}

// explainAbstract reports a name that only the host has.
func (n *network) explainAbstract(r *request, name string) {
	if !n.ownsAbstract(name) && boundOnHost(name) {
		n.denier.deny(r, cordon.OpSocket, "@"+strings.TrimRight(name[1:], "\x00"), cordon.RuleHostSocket)
	}
}

func (n *network) reachFile(r *request, p *place) answer {
	if p == nil || !p.Is(unix.S_IFSOCK) || n.mayReach(r, p) {
		return proceed
	}
	if err := predictConnect(p.Path); err != nil {
		return answerFor(err)
	}
	needs := []access.Need{{Op: cordon.OpSocket, Path: p.Path}}
	if p.Detour != "" {
		needs = append(needs, access.Need{Op: cordon.OpRead, Path: p.Detour})
	}
	n.denier.deny(r, cordon.OpSocket, p.Path, cordon.RuleHostSocket, needs...)
	return answer(unix.EACCES)
}

func (n *network) mayReach(r *request, socket *place) bool {
	if !socket.Seen() || !n.mayConnect(socket.Path, &socket.Stat, n.always) {
		return false
	}
	// The broker can connect for the command, but not send.
	return r.Action == notify.Connect || !n.grantedLate(socket)
}

// reachHost judges a call to an internet address. If the command swaps the
// address and the kernel goes on, the sandbox's network still leads nowhere.
func (n *network) reachHost(r *request, peer netip.AddrPort) answer {
	to, outside := n.gateway.Target(peer)
	loopback := peer.Addr().IsLoopback()
	// Nothing would answer a connection that the command makes to the relay by itself.
	if n.tier.hasRelayAt(peer.Port()) && (!outside || n.meansNothingOnHost(peer, to)) {
		return answer(unix.ECONNREFUSED)
	}
	// Programs connect a UDP socket to port 0 only to learn a route.
	if !outside || peer.Port() == 0 {
		return proceed
	}
	if loopback && peer.Port() == netns.NamesPort {
		return proceed
	}
	socket, err := n.tier.borrowSocket(r)
	if err != nil {
		return proceed
	}
	defer unix.Close(socket)
	protocol, stream := protocolOf(socket)
	if isConnectedStream(socket) {
		return proceed // the kernel ignores the address
	}
	// What listens on the host at a published port only leads back here.
	if loopback && (n.listensInside(protocol, peer) || n.isPublished(peer.Port())) {
		return proceed
	}
	allowed := n.rules().Hosts.Allows(to)
	switch {
	case allowed && stream && r.Action == notify.Connect:
		return n.dial(r, socket, peer, to)
	case loopback && !listensOnHost(protocol, peer):
		return proceed
	case allowed && stream:
		return answer(unix.EOPNOTSUPP) // TCP Fast Open, from which programs fall back to connect
	case stream:
		n.denier.deny(r, cordon.OpConnect, to.String(), cordon.RuleNetwork, n.needsToReach(r, to)...)
	case r.Action == notify.Connect && to.Name != "":
		// Resolvers do this to sort their answers, and send nothing.
	case allowed:
		n.denier.deny(r, cordon.OpConnect, to.String(), cordon.RuleNotTCP)
	default:
		n.denier.deny(r, cordon.OpConnect, to.String(), cordon.RuleNetwork)
	}
	if loopback {
		return answer(unix.ECONNREFUSED)
	}
	return unreachable
}

func (n *network) isPublished(port uint16) bool { return n.published != nil && n.published(port) }

func (n *network) noteBind() {
	if n.binding != nil {
		n.binding()
	}
}

// meansNothingOnHost reports whether a loopback address is neither allowed nor in use on the host.
func (n *network) meansNothingOnHost(peer netip.AddrPort, to hosts.Target) bool {
	return peer.Addr().IsLoopback() && !n.rules().Hosts.Allows(to) && !listensOnHost(unix.IPPROTO_TCP, peer)
}

// protocolOf returns the protocol under which to look for a socket's peer, which is TCP or UDP.
func protocolOf(socket int) (protocol uint8, stream bool) {
	own, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_PROTOCOL)
	if own == unix.IPPROTO_UDP {
		return unix.IPPROTO_UDP, false
	}
	return unix.IPPROTO_TCP, own == unix.IPPROTO_TCP || own == unix.IPPROTO_MPTCP
}

func isConnectedStream(socket int) bool {
	const stateClosed = 7
	info, err := unix.GetsockoptTCPInfo(socket, unix.IPPROTO_TCP, unix.TCP_INFO)
	return err == nil && info.State != stateClosed
}

// needHost asks once for the two addresses of localhost.
func needHost(to hosts.Target) access.Need {
	if to.Addr == netip.IPv6Loopback() {
		to.Addr = ipv4Loopback()
	}
	return access.Need{Op: cordon.OpConnect, Path: to.String()}
}

// dial leaves the call waiting while the gateway dials, so that it ends as the real connection does.
func (n *network) dial(r *request, borrowed int, peer netip.AddrPort, to hosts.Target) answer {
	if !r.waiting() {
		return answered
	}
	socket, err := unix.FcntlInt(uintptr(borrowed), unix.F_DUPFD_CLOEXEC, 0)
	if err != nil {
		return answerFor(err)
	}
	call, allowed, program := r.Call, n.rules().Hosts, ""
	if n.gateway.Inspects(to) {
		program = r.Caller().Programs()[0]
	}
	n.tasks.start(func() {
		inProgress := func() { reply(n.listener, call.ID, answer(unix.EINPROGRESS)) }
		err := n.gateway.Connect(allowed, socket, peer, program, inProgress)
		if isUnderWay(err) {
			n.tier.connected(socket)
		}
		_ = unix.Close(socket)
		nearby, refused := errors.AsType[*egress.NearbyError](err)
		if !refused {
			reply(n.listener, call.ID, answerFor(err))
			return
		}
		n.tasks.post(func() {
			n.server.serve(call, func(r *request) answer { return n.denyNearby(r, to, nearby.Address) })
		})
	})
	return answered
}

// denyNearby is for an allowed name that has turned out to have a private address.
func (n *network) denyNearby(r *request, to, resolved hosts.Target) answer {
	if n.rules().Hosts.Lists(resolved) {
		return n.server.judge(r) // granted in the meantime
	}
	n.denier.deny(r, cordon.OpConnect, to.String(), cordon.RulePrivateAddress, needHost(resolved))
	return unreachable
}

// listensInside also counts the other loopback address, which a client of "localhost" tries next.
func (n *network) listensInside(protocol uint8, peer netip.AddrPort) bool {
	if peer.Port() == netns.RelayPort {
		return false
	}
	other := netip.IPv6Loopback()
	if peer.Addr().Is6() {
		other = ipv4Loopback()
	}
	return slices.ContainsFunc([]netip.Addr{peer.Addr(), other}, func(ip netip.Addr) bool {
		inodes, _ := n.diag.Listeners(protocol, netip.AddrPortFrom(ip, peer.Port()))
		return n.tier.ownsServers(inodes)
	})
}

func listensOnHost(protocol uint8, peer netip.AddrPort) bool {
	host, err := sockdiag.Open()
	if err != nil {
		return false
	}
	defer host.Close()
	inodes, _ := host.Listeners(protocol, peer)
	return len(inodes) > 0
}

func boundOnHost(name string) bool {
	host, err := sockdiag.Open()
	if err != nil {
		return false
	}
	defer host.Close()
	bound, _ := host.Bound()
	return slices.ContainsFunc(bound, func(socket sockdiag.Unix) bool { return socket.Name == name })
}
