package egress

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// StandIns holds the addresses that names get inside.
var StandIns = netip.PrefixFrom(netip.AddrFrom4(netns.FirstStandIn), 17)

// HostsFile returns the sandbox's /etc/hosts, and whether it differs from the
// host's. Only the names of the loopback remain, less those that drop picks, so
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
		ip6Network := strings.HasPrefix(fields[1], "ip6-") && !addr.IsLoopback()
		if err != nil || addr.IsMulticast() || ip6Network {
			continue // nothing to connect to
		}
		names := slices.DeleteFunc(slices.Clone(fields[1:]), func(name string) bool {
			return !addr.IsLoopback() && !addr.IsUnspecified() || drop(strings.ToLower(name))
		})
		differs = differs || len(names) < len(fields)-1
		if len(names) > 0 {
			kept.WriteString(fields[0] + " " + strings.Join(names, " ") + "\n")
		}
	}
	return kept.String(), differs
}
