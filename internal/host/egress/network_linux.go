package egress

import (
	"context"
	"net"
	"net/netip"
	"os"
	"strings"

	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/policy/hosts"
)

// A Network is a sandbox's name server and relay, which all its runs share.
type Network struct {
	names      names
	nameServer net.PacketConn
	relay      relayListener
}

// Open takes over a sandbox's sockets, also if it fails, and starts its name server.
func Open(sockets netns.Sockets, pins hosts.Pins) (*Network, error) {
	n, relayFile := &Network{}, os.NewFile(uintptr(sockets.Relay), "relay")
	defer relayFile.Close()
	if namesFile := os.NewFile(uintptr(sockets.Names), "names"); sockets.Names >= 0 {
		defer namesFile.Close()
		var err error
		n.nameServer, err = net.FilePacketConn(namesFile)
		if err != nil {
			return nil, err
		}
	}
	listener, err := net.FileListener(relayFile)
	if err != nil {
		n.closeNames()
		return nil, err
	}
	n.relay = relayListener{
		listener: listener.(*net.TCPListener),
		expected: map[hosts.Target]*pendingConn{},
		closed:   make(chan struct{}),
	}
	self, _ := os.Hostname()
	if _, pinned := pins.Lookup(strings.ToLower(self)); !pinned {
		n.names.self = strings.ToLower(self)
	}
	if n.nameServer != nil {
		go n.names.serve(n.nameServer)
	}
	go n.relay.serve()
	return n, nil
}

// Close is for when every command is gone.
func (n *Network) Close() {
	n.closeNames()
	n.relay.close()
}

func (n *Network) closeNames() {
	if n.nameServer != nil {
		_ = n.nameServer.Close()
	}
}

// ConnectNames is [Gateway.Connect] for a socket that is meant for the name server.
func (g *Gateway) ConnectNames(socket int, peer netip.AddrPort) error {
	l, err := g.links.add()
	if err != nil {
		return err
	}
	pending, outcome := g.relay.connect(g.running, socket, peer)
	g.relaying.Go(func() {
		defer g.links.remove(l)
		if inside := pending.await(g.running); inside != nil {
			defer inside.Close()
			defer context.AfterFunc(g.running, func() { _ = inside.Close() })()
			g.names.serveStream(inside)
		}
	})
	return outcome
}
