// Package netns lays out a sandbox's own network: its loopback, and the two
// sockets through which package egress serves it.
package netns

// FirstStandIn starts the /17 of addresses that names get inside. That is part of
// the range that RFC 2544 keeps off the internet.
var FirstStandIn = [4]byte{198, 19, 128, 0}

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
