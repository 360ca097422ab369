package server

import (
	"net"
	"net/netip"

	"github.com/cordon-run/cordon/internal/linux/sockdiag"
)

// peerUser asks the kernel who has the other end of a connection on the loopback.
func peerUser(conn net.Conn) (uid int, known bool) {
	from, fromErr := netip.ParseAddrPort(conn.RemoteAddr().String())
	to, toErr := netip.ParseAddrPort(conn.LocalAddr().String())
	if fromErr != nil || toErr != nil {
		return 0, false
	}
	kernel, err := sockdiag.Open()
	if err != nil {
		return 0, false
	}
	defer kernel.Close()
	uid, known, _ = kernel.Owner(from, to) // a kernel may not answer
	return uid, known
}
