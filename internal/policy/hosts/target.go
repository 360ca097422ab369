package hosts

import (
	"fmt"
	"net/netip"
	"strconv"
)

// A Target is where a program asks to connect: a name or an address, and a port.
type Target struct {
	Name string
	Addr netip.Addr
	Port uint16
}

// At returns the target for an address.
func At(peer netip.AddrPort) Target { return Target{Addr: peer.Addr().Unmap(), Port: peer.Port()} }

// ParseTarget reads one host. Its port is zero if it has none.
func ParseTarget(text string) (Target, error) {
	p, err := parsePattern(text)
	if err != nil {
		return Target{}, fmt.Errorf("the host %.300q %w", text, err)
	}
	if p.below || p.name == "" && !p.prefix.IsSingleIP() {
		return Target{}, fmt.Errorf("%.300q is not one host", text)
	}
	return Target{Name: p.name, Addr: p.prefix.Addr(), Port: p.port}, nil
}

// String returns HOST:PORT.
func (t Target) String() string {
	if t.Name != "" {
		return t.Name + ":" + strconv.Itoa(int(t.Port))
	}
	return netip.AddrPortFrom(t.Addr, t.Port).String()
}
