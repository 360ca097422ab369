// Package sandboxnet lays out a sandbox's own network: its loopback, and the two
// sockets through which package egress serves it.
package sandboxnet

import (
	"net/netip"
	"slices"
	"strings"
)

// StandIns holds the addresses that names get inside. It is part of the range
// that RFC 2544 keeps off the internet.
var StandIns = netip.PrefixFrom(netip.AddrFrom4([4]byte{198, 19, 128, 0}), 17)

// The ports of the two sockets. RFC 4727 leaves the relay's for experiments, so no server wants it.
const (
	NamesPort = 53
	RelayPort = 1021
)

// Sockets are made inside a sandbox and used from outside.
type Sockets struct{ Names, Relay int }

// ResolvConf is the sandbox's /etc/resolv.conf. With the host's search domains
// the name server would not hear the name that a program asked for.
const ResolvConf = "nameserver 127.0.0.1\nsearch .\n"

// OverTCP is added to it for a sandbox that cannot send datagrams.
const OverTCP = "options use-vc\n"

// HostsFile returns the sandbox's /etc/hosts, and whether it differs from the
// host's. Only the names of the loopback stay, less those that drop picks, so
// that programs ask the name server for the rest.
func HostsFile(original string, drop func(name string) bool) (content string, differs bool) {
	var kept strings.Builder
	for line := range strings.Lines(original) {
		line, _, _ = strings.Cut(line, "#")
		fields := strings.Fields(line)
		if len(fields) < 2 {
			continue
		}
		addr, err := netip.ParseAddr(fields[0])
		if err != nil || addr.IsMulticast() || strings.HasPrefix(fields[1], "ip6-") && !addr.IsLoopback() {
			continue // nothing to connect to
		}
		names := slices.DeleteFunc(slices.Clone(fields[1:]), func(name string) bool {
			return !addr.IsLoopback() && !addr.IsUnspecified() || drop(strings.ToLower(name))
		})
		if differs = differs || len(names) < len(fields)-1; len(names) > 0 {
			kept.WriteString(fields[0] + " " + strings.Join(names, " ") + "\n")
		}
	}
	return kept.String(), differs
}
