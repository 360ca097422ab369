package sockdiag

import (
	"encoding/binary"
	"net/netip"

	"golang.org/x/sys/unix"
)

// A Server is a TCP socket that listens.
type Server struct {
	Address netip.AddrPort
	Inode   uint32
}

// Servers lists them all.
func (c Conn) Servers() (servers []Server, _ error) {
	for _, family := range []uint8{unix.AF_INET6, unix.AF_INET} {
		request := make([]byte, 56) // struct inet_diag_req_v2
		request[0], request[1] = family, unix.IPPROTO_TCP
		native.PutUint32(request[4:], 1<<stateListen)
		err := c.dump(request, func(reply []byte) { // struct inet_diag_msg
			address := netip.AddrPortFrom(boundAddress(reply, family), binary.BigEndian.Uint16(reply[4:]))
			servers = append(servers, Server{Address: address, Inode: native.Uint32(reply[68:])})
		})
		// A kernel may lack IPv6.
		if err != nil && family == unix.AF_INET {
			return nil, err
		}
	}
	return servers, nil
}

// UserOf returns who holds the IPv4 TCP socket with this address and peer. It is false if no process does.
func (c Conn) UserOf(own, peer netip.AddrPort) (uid uint32, found bool) {
	request := make([]byte, 56)
	request[0], request[1] = unix.AF_INET, unix.IPPROTO_TCP
	native.PutUint32(request[4:], ^uint32(0))
	binary.BigEndian.PutUint16(request[8:], own.Port())
	binary.BigEndian.PutUint16(request[10:], peer.Port())
	copy(request[12:], own.Addr().Unmap().AsSlice())
	copy(request[28:], peer.Addr().Unmap().AsSlice())
	const loopbackInterface, noCookie = 1, ^uint64(0)
	native.PutUint32(request[44:], loopbackInterface)
	native.PutUint64(request[48:], noCookie)
	err := c.ask(request, unix.NLM_F_ACK, func(reply []byte) {
		// Without such a socket the kernel answers with one that listens. One that was closed has no inode.
		found = binary.BigEndian.Uint16(reply[6:]) == peer.Port() && native.Uint32(reply[68:]) != 0
		uid = native.Uint32(reply[64:])
	})
	return uid, found && err == nil
}
