package egress

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// RelayFor returns the relay's address for a socket that was meant for peer. It
// is peer's own where the sandbox has that, for programs that look at it later.
func RelayFor(socket int, peer netip.Addr, port int) unix.Sockaddr {
	switch {
	case peer.IsLoopback() || port == netns.RelayPort && StandIns.Contains(peer):
	case peer.Is4():
		peer = netip.AddrFrom4([4]byte{127, 0, 0, 1})
	default:
		peer = netip.IPv6Loopback()
	}
	if family, _ := unix.GetsockoptInt(socket, unix.SOL_SOCKET, unix.SO_DOMAIN); family == unix.AF_INET && peer.Is4() {
		return &unix.SockaddrInet4{Addr: peer.As4(), Port: port}
	}
	return &unix.SockaddrInet6{Addr: peer.As16(), Port: port}
}

// LocalAddress returns the address of a socket's own end.
func LocalAddress(socket int) netip.AddrPort {
	switch address, _ := unix.Getsockname(socket); own := address.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(own.Addr), uint16(own.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(own.Addr), uint16(own.Port))
	}
	return netip.AddrPort{}
}
