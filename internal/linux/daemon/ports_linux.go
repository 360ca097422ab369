package daemon

import (
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/sockdiag"
)

// socketFor returns what makes the sockets by which a published port reaches a server inside.
func (d *daemon) socketFor(inside uint16) func(family int) (int, error) {
	if d.shared.Namespaces != nil {
		return d.shared.Namespaces.Socket
	}
	return func(family int) (int, error) {
		if !d.servesOnHost(family, inside) {
			return -1, unix.ECONNREFUSED
		}
		return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	}
}

// servesOnHost reports whether what listens at a port of the host's loopback is the sandbox's own.
func (d *daemon) servesOnHost(family int, port uint16) bool {
	host, err := sockdiag.Open()
	if err != nil {
		return false
	}
	defer host.Close()
	address := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if family == unix.AF_INET6 {
		address = netip.IPv6Loopback()
	}
	inodes, _ := host.Listeners(unix.IPPROTO_TCP, netip.AddrPortFrom(address, port))
	isForeign := func(inode uint32) bool { return !d.shared.Peers.Serves(inode) }
	return len(inodes) > 0 && !slices.ContainsFunc(inodes, isForeign)
}
