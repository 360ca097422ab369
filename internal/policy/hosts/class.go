package hosts

import (
	"net/netip"
	"slices"
)

// A Class says how near to the user an address is.
type Class string

// The classes. A name may lead to a public address without more ado.
const (
	Public    Class = "public"
	Private   Class = "private"
	Loopback  Class = "loopback"
	LinkLocal Class = "link-local"
	Metadata  Class = "metadata"
)

var loopback4 = netip.AddrFrom4([4]byte{127, 0, 0, 1})

// oneLoopback makes one host of the two addresses of "localhost".
func oneLoopback(addr netip.Addr) netip.Addr {
	if addr == netip.IPv6Loopback() {
		return loopback4
	}
	return addr
}

func within(addr netip.Addr, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return netip.MustParsePrefix(prefix).Contains(addr) })
}

// ClassOf returns the class of an address, or of the IPv4 address inside it.
func ClassOf(addr netip.Addr) Class {
	addr = addr.Unmap().WithZone("")
	bytes := addr.As16()
	switch {
	case addr.IsLoopback() || addr.IsUnspecified() || within(addr, "0.0.0.0/8"):
		return Loopback
	// Where clouds hand out credentials: most, then AWS, Google, Alibaba, Azure and Oracle.
	case within(addr, "169.254.169.254/32", "169.254.170.0/24", "fd00:ec2::/32", "fd20:ce::254/128",
		"100.100.100.200/32", "168.63.129.16/32", "192.0.0.192/32"):
		return Metadata
	case addr.IsLinkLocalUnicast():
		return LinkLocal
	case within(addr, "64:ff9b::/96", "::/96", "::ffff:0:0:0/96"): // NAT64, and older forms of translation
		return ClassOf(netip.AddrFrom4([4]byte(bytes[12:])))
	case within(addr, "2002::/16"): // 6to4
		return ClassOf(netip.AddrFrom4([4]byte(bytes[2:6])))
	case addr.IsPrivate(), !addr.IsGlobalUnicast():
		return Private
	case within(addr, "100.64.0.0/10", "192.0.0.0/24", "240.0.0.0/4", "fec0::/10", "64:ff9b:1::/48"):
		return Private
	}
	return Public
}
