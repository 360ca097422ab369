package hosts

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
)

// PinHint says how a pin is written.
const PinHint = "write NAME=ADDRESS, such as db.test=127.0.0.1"

// Pins give names their addresses, in place of the resolver.
type Pins []pin

type pin struct {
	names Pattern
	addr  netip.Addr
}

// ParsePins reads NAME=ADDRESS, where the name may be *.domain.
func ParsePins(texts ...string) (Pins, error) {
	var pins Pins
	for _, text := range texts {
		name, address, _ := strings.Cut(text, "=")
		if strings.HasSuffix(name, ".localhost") && (address == "127.0.0.1" || address == "::1") {
			continue // it is so anyway
		}
		names, err := parsePattern(name)
		if err != nil || names.name == "" || names.port != 0 {
			return nil, fmt.Errorf("%.300q does not start with a host name other than localhost", text)
		}
		to, err := parsePattern(address)
		if err != nil || !to.prefix.IsSingleIP() || to.port != 0 {
			return nil, fmt.Errorf("%.300q does not end in an address", text)
		}
		pins = append(pins, pin{names, to.prefix.Addr()})
	}
	return pins, nil
}

// Lookup returns the address of the last pin that matches a name.
func (p Pins) Lookup(name string) (netip.Addr, bool) {
	for _, pin := range slices.Backward(p) {
		if name != "" && pin.names.matches(Target{Name: name}) {
			return pin.addr, true
		}
	}
	return netip.Addr{}, false
}
