// Package hosts reads the hosts that a policy names and matches connections
// against them. It never touches the network.
package hosts

import (
	"errors"
	"net/netip"
	"strconv"
	"strings"
)

// Hint says how a host is written.
const Hint = "write a name, *.domain, an address or a range such as 10.0.0.0/8, with :PORT if you like, or a preset such as @npm"

// Any is the pattern for every public host.
const Any = "*"

// A Pattern matches names or addresses, on one port or on all.
type Pattern struct {
	// With below set, name is a domain. Empty is then the domain of all names.
	name       string
	below      bool
	prefix     netip.Prefix
	port       uint16
	fromPreset bool
}

// parsePattern returns what is wrong as the end of a sentence.
func parsePattern(text string) (p Pattern, err error) {
	host, err := p.takePort(strings.TrimSpace(text))
	if err != nil {
		return p, err
	}
	if prefix, err := netip.ParsePrefix(host); err == nil && prefix.IsSingleIP() {
		host = prefix.Addr().String()
	}
	if addr, err := netip.ParseAddr(host); err == nil {
		if addr = addr.Unmap(); addr.Zone() != "" || addr.IsUnspecified() || addr.IsMulticast() {
			return p, errors.New("is not the address of one host")
		}
		p.prefix = netip.PrefixFrom(addr, addr.BitLen())
		return p, nil
	}
	if prefix, err := netip.ParsePrefix(host); err == nil && !prefix.Addr().Is4In6() {
		p.prefix = prefix.Masked()
		return p, nil
	}
	if p.below = host == Any; p.below {
		return p, nil
	}
	host, p.below = strings.CutPrefix(host, "*.")
	// Programs take every name below it for the loopback without asking, as RFC 6761 lets them.
	if p.name, err = Name(host); strings.HasSuffix("."+p.name, ".localhost") {
		p.name, p.below, p.prefix = "", false, netip.PrefixFrom(loopback4, 32)
	}
	return p, err
}

func (p *Pattern) takePort(text string) (host string, err error) {
	host, port, has := text, "", false
	switch {
	case strings.Contains(text, "://"):
		return "", errors.New("is a URL, and only its host can be allowed")
	case strings.HasPrefix(text, "["):
		var closed bool
		host, port, closed = strings.Cut(text[1:], "]")
		if port, has = strings.CutPrefix(port, ":"); !closed || !has && port != "" || !strings.Contains(host, ":") {
			return "", errors.New("is not an IPv6 address in brackets")
		}
	case strings.Count(text, ":") == 1:
		host, port, has = strings.Cut(text, ":")
	}
	n, err := strconv.ParseUint(port, 10, 16)
	switch {
	case has && (err != nil || n == 0):
		return "", errors.New("has a port that is not a number from 1 to 65535")
	case has && host == "":
		return "", errors.New("names no host; a service of this machine is localhost:" + port)
	}
	p.port = uint16(n)
	return host, nil
}

// Name returns a host name in lower case and with no final dot, or what is
// wrong with it as the end of a sentence.
func Name(text string) (string, error) {
	const maxName, maxLabel = 253, 63
	for _, c := range []byte(text) {
		switch {
		case c >= 0x80:
			return "", errors.New("is not ASCII; write the name in its xn-- form")
		case c == '*':
			return "", errors.New("has a * that is not the whole first label")
		case (c|0x20 < 'a' || c|0x20 > 'z') && (c < '0' || c > '9') && c != '-' && c != '_' && c != '.':
			return "", errors.New("holds " + strconv.QuoteRune(rune(c)) + ", which no host name does")
		}
	}
	name := strings.ToLower(strings.TrimSuffix(text, "."))
	if name == "" || len(name) > maxName {
		return "", errors.New("is not a name of 1 to 253 characters")
	}
	var last string
	for last = range strings.SplitSeq(name, ".") {
		if last == "" || len(last) > maxLabel || last[0] == '-' || last[len(last)-1] == '-' {
			return "", errors.New("has a label that is empty, over 63 characters, or starts or ends with a hyphen")
		}
	}
	// The C library reads 127.1 and 0x7f000001 as addresses.
	if hex, ok := strings.CutPrefix(last, "0x"); ok && strings.Trim(hex, "0123456789abcdef") == "" || strings.Trim(last, "0123456789") == "" {
		return "", errors.New("is neither a name nor a whole address")
	}
	return name, nil
}

func (p Pattern) everyName() bool { return p.below && p.name == "" }

func (p Pattern) matches(t Target) bool {
	switch {
	case p.port != 0 && p.port != t.Port:
		return false
	case t.Name != "":
		return p.everyName() || p.below && strings.HasSuffix(t.Name, "."+p.name) || !p.below && t.Name == p.name
	case p.everyName():
		return ClassOf(t.Addr) == Public
	case p.prefix.IsSingleIP():
		return oneLoopback(p.prefix.Addr()) == oneLoopback(t.Addr)
	}
	// A wide range must not take these in unnoticed.
	class := ClassOf(t.Addr)
	return p.prefix.Contains(oneLoopback(t.Addr)) && class != Metadata && (class != Loopback || p.prefix.Addr().IsLoopback())
}

// covers reports whether p matches all that other does.
func (p Pattern) covers(other Pattern) bool {
	switch {
	case p.port != 0 && p.port != other.port:
		return false
	case other.below:
		return p.everyName() || p.below && strings.HasSuffix("."+other.name, "."+p.name)
	case other.prefix.IsValid() && !other.prefix.IsSingleIP():
		start := other.prefix.Addr()
		return p.prefix.Contains(start) && p.prefix.Bits() <= other.prefix.Bits() && (!start.IsLoopback() || p.prefix.Addr().IsLoopback())
	}
	return p.matches(Target{Name: other.name, Addr: other.prefix.Addr(), Port: other.port})
}
