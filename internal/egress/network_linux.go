package egress

import (
	"errors"
	"net"
	"os"
	"strings"

	"github.com/cordon-run/cordon/internal/hosts"
	"github.com/cordon-run/cordon/internal/sandboxnet"
)

// A Network is a sandbox's name server and relay, which all its runs share.
type Network struct {
	names      names
	nameServer net.PacketConn
	door       door
}

// Open takes over a sandbox's sockets, also if it fails, and starts its name server.
func Open(sockets sandboxnet.Sockets, pins hosts.Pins) (*Network, error) {
	namesFile, relayFile := os.NewFile(uintptr(sockets.Names), "names"), os.NewFile(uintptr(sockets.Relay), "relay")
	defer namesFile.Close()
	defer relayFile.Close()
	nameServer, err := net.FilePacketConn(namesFile)
	if err != nil {
		return nil, err
	}
	listener, err := net.FileListener(relayFile)
	if err != nil {
		return nil, errors.Join(err, nameServer.Close())
	}
	n := &Network{nameServer: nameServer}
	n.door = door{listener: listener.(*net.TCPListener), expected: map[hosts.Target]*arrival{}, closed: make(chan struct{})}
	self, _ := os.Hostname()
	if _, pinned := pins.Lookup(strings.ToLower(self)); !pinned {
		n.names.self = strings.ToLower(self)
	}
	go n.names.serve(nameServer)
	go n.door.serve()
	return n, nil
}

// Close is for when every command is gone.
func (n *Network) Close() {
	_ = n.nameServer.Close()
	n.door.close()
}
