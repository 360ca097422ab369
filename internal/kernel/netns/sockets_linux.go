package netns

import (
	"errors"
	"fmt"

	"golang.org/x/sys/unix"
)

// Raise sets up the calling thread's network namespace.
func Raise() (s Sockets, err error) {
	s.Names, err = unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return s, err
	}
	if err := raiseLoopback(s.Names); err != nil {
		return s, fmt.Errorf("bring up the loopback: %w", err)
	}
	if err := unix.Bind(s.Names, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: NamesPort}); err != nil {
		return s, fmt.Errorf("open the name server's port: %w", err)
	}
	s.Relay, err = listen(RelayPort)
	if err != nil {
		return s, fmt.Errorf("open the relay's port: %w", err)
	}
	return s, nil
}

// raiseLoopback also gives it the stand-in addresses. With 127.0.0.1 alone, the
// C library does not look up a name for a program that sets AI_ADDRCONFIG.
func raiseLoopback(socket int) error {
	up, _ := unix.NewIfreq("lo") // fails only for a long name
	up.SetUint16(unix.IFF_UP)
	alias, _ := unix.NewIfreq("lo:names")
	return errors.Join(
		unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, up),
		alias.SetInet4Addr(append(FirstStandIn[:3:3], 1)), unix.IoctlIfreq(socket, unix.SIOCSIFADDR, alias),
		alias.SetInet4Addr([]byte{255, 255, 128, 0}), unix.IoctlIfreq(socket, unix.SIOCSIFNETMASK, alias),
	)
}

// OnHost returns a relay on any free port of the host's loopback, and no name server's socket.
func OnHost() (s Sockets, err error) {
	s.Names = -1
	s.Relay, err = listen(0)
	return s, err
}

// TieToLoopback keeps a socket from every other interface. Undoing that takes CAP_NET_RAW.
func TieToLoopback(socket int) error { return unix.BindToDevice(socket, "lo") }

func listen(port int) (int, error) {
	var address unix.Sockaddr = &unix.SockaddrInet6{Port: port}
	socket, err := unix.Socket(unix.AF_INET6, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil { // a kernel without IPv6
		address = &unix.SockaddrInet4{Port: port}
		socket, err = unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
		if err != nil {
			return -1, err
		}
	}
	Unpace(socket)
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_MINHOPCOUNT, 2) // there may be no IPv6
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_V6ONLY, 0)
	return socket, errors.Join(
		TieToLoopback(socket),
		unix.SetsockoptInt(socket, unix.IPPROTO_IP, unix.IP_MINTTL, 2),
		unix.Bind(socket, address),
		unix.Listen(socket, unix.SOMAXCONN),
	)
}

// Mute gives a socket's packets so few hops that the relay drops them unanswered.
func Mute(socket int, muted bool) {
	hops := -1 // the default
	if muted {
		hops = 1
	}
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_IP, unix.IP_TTL, hops)
	_ = unix.SetsockoptInt(socket, unix.IPPROTO_IPV6, unix.IPV6_UNICAST_HOPS, hops) // fails for an IPv4 socket
}

// Unpace is for a socket whose peer is on the loopback, where the pacing of a
// host's default, such as BBR, only costs time. Reno is always there.
func Unpace(socket int) {
	_ = unix.SetsockoptString(socket, unix.IPPROTO_TCP, unix.TCP_CONGESTION, "reno")
}

// Diagnostics returns the socket through which package sockdiag sees the calling thread's network.
func Diagnostics() (int, error) {
	return unix.Socket(unix.AF_NETLINK, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.NETLINK_SOCK_DIAG)
}
