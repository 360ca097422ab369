package broker

import (
	"bytes"
	"encoding/binary"
	"net/netip"
	"strings"
	"unsafe"

	"golang.org/x/sys/unix"
)

// An address is the bytes of a struct sockaddr. It is nil if it could not be read.
type address []byte

func (a address) family() uint16 { return binary.NativeEndian.Uint16(a) }

// unixName returns a unix socket's path, or its abstract name with the leading NUL.
func (a address) unixName() string {
	if len(a) <= 2 || a.family() != unix.AF_UNIX {
		return ""
	}
	if a[2] == 0 {
		return string(a[2:])
	}
	path, _, _ := bytes.Cut(a[2:], []byte{0})
	return string(path)
}

func isAbstract(name string) bool { return strings.HasPrefix(name, "\x00") }

// unixPath is unixName that is "" for an abstract name.
func (a address) unixPath() string {
	name := a.unixName()
	if isAbstract(name) {
		return ""
	}
	return name
}

func (a address) internet() (netip.AddrPort, bool) {
	var ip netip.Addr
	switch {
	case len(a) >= 8 && a.family() == unix.AF_INET:
		ip = netip.AddrFrom4([4]byte(a[4:8]))
	case len(a) >= 24 && a.family() == unix.AF_INET6:
		ip = netip.AddrFrom16([16]byte(a[8:24])).Unmap()
	default:
		return netip.AddrPort{}, false
	}
	// The kernel takes "any address" to mean this host.
	if ip == netip.IPv4Unspecified() {
		ip = ipv4Loopback()
	} else if ip.IsUnspecified() {
		ip = netip.IPv6Loopback()
	}
	return netip.AddrPortFrom(ip, binary.BigEndian.Uint16(a[2:])), true
}

// at sets the host that was judged: the kernel takes "any" for whichever the socket is bound to.
func (a address) at(host netip.Addr) address {
	exact := host.As16()
	if a.family() == unix.AF_INET {
		copy(a[4:8], exact[12:])
	} else {
		copy(a[8:24], exact[:])
	}
	return a
}

// pass makes a syscall that takes a socket and an address: bind or connect.
func (a address) pass(call uintptr, socket int) unix.Errno {
	_, _, errno := unix.Syscall(call, uintptr(socket), uintptr(unsafe.Pointer(&a[0])), uintptr(len(a)))
	return errno
}

// addrPortOf is for the address of an internet socket.
func addrPortOf(name unix.Sockaddr) netip.AddrPort {
	switch name := name.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrPortFrom(netip.AddrFrom4(name.Addr), uint16(name.Port))
	case *unix.SockaddrInet6:
		return netip.AddrPortFrom(netip.AddrFrom16(name.Addr).Unmap(), uint16(name.Port))
	}
	return netip.AddrPort{}
}

func sockaddrOf(a netip.AddrPort) unix.Sockaddr {
	if a.Addr().Is4() {
		return &unix.SockaddrInet4{Addr: a.Addr().As4(), Port: int(a.Port())}
	}
	return &unix.SockaddrInet6{Addr: a.Addr().As16(), Port: int(a.Port())}
}

func ipv4Loopback() netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

// unixAddress is the reverse of [address.unixName].
func unixAddress(name string) address {
	return append(binary.NativeEndian.AppendUint16(nil, unix.AF_UNIX), name...)
}

// nameOf returns a socket's own address. Unlike [unix.Getsockname], it keeps an abstract name whole.
func nameOf(socket int) address {
	name := make(address, unix.SizeofSockaddrAny)
	size := uint32(len(name))
	_, _, errno := unix.Syscall(unix.SYS_GETSOCKNAME,
		uintptr(socket), uintptr(unsafe.Pointer(&name[0])), uintptr(unsafe.Pointer(&size)))
	if errno != 0 {
		return nil
	}
	return name[:min(int(size), len(name))]
}

// send sends a datagram to the address, without waiting.
func (a address) send(socket int, data []byte, files []int) error {
	var control []byte
	if len(files) > 0 {
		control = unix.UnixRights(files...)
	}
	vector := unix.Iovec{Base: unsafe.SliceData(data)}
	vector.SetLen(len(data))
	header := unix.Msghdr{Name: &a[0], Namelen: uint32(len(a)), Iov: &vector, Iovlen: 1, Control: unsafe.SliceData(control)}
	header.SetControllen(len(control))
	const flags = unix.MSG_DONTWAIT | unix.MSG_NOSIGNAL
	_, _, errno := unix.Syscall(unix.SYS_SENDMSG, uintptr(socket), uintptr(unsafe.Pointer(&header)), flags)
	if errno != 0 {
		return errno
	}
	return nil
}
