package daemon

import (
	"errors"
	"net/netip"
	"os"
	"slices"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
)

// ports are those of the host's loopback that lead into the sandbox.
type ports struct {
	shared *boundary.Lasting
	// use keeps the sandbox from being idle.
	use func() (done func())

	mu     sync.Mutex
	open   []openPort
	closed bool
	// inside sees the sandbox's network, if ports are forwarded as servers come.
	inside *sockdiag.Conn
	// hosts were in use on the host at some time. last has the host's port that each one inside had before.
	hosts map[uint16]bool
	last  map[uint16]uint16
	told  map[cordon.Port]bool
}

type openPort struct {
	cordon.Port
	// listener is nil where the server itself listens on the host.
	listener *egress.PublishedPort
}

// publish opens a port for every user of the host, and returns it with its number.
func (p *ports) publish(wanted cordon.Port) (cordon.Port, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wanted.Forwarded = false
	if slices.ContainsFunc(p.open, func(open openPort) bool { return open.Port == wanted }) {
		return wanted, nil
	}
	p.closeWhere(func(open openPort) bool { return open.Forwarded && open.Inside == wanted.Inside })
	if len(p.open) >= maxPorts {
		return wanted, cordon.GateArguments.Refuse("publish fewer", "a sandbox can publish %d ports", maxPorts)
	}
	opened, err := p.listen(wanted)
	if err != nil {
		return wanted, cordon.GateArguments.Refuse("choose another as HOSTPORT:PORT, where 0 is any free one",
			"port %d of the host cannot be used: %v", wanted.Host, errors.Unwrap(err))
	}
	return opened, nil
}

func (p *ports) listen(port cordon.Port) (_ cordon.Port, err error) {
	if p.shared.Namespaces == nil && port.Host == port.Inside {
		p.open = append(p.open, openPort{Port: port})
		return port, nil
	}
	listener := &egress.PublishedPort{Inside: port.Inside, Socket: p.socketFor(port.Inside), Use: p.use}
	if port.Forwarded {
		listener.Admit = isOwnUsers
	}
	port.Host, err = listener.Listen(port.Host)
	if err != nil {
		return port, err
	}
	go listener.Serve()
	p.open = append(p.open, openPort{port, listener})
	return port, nil
}

// isOwnUsers reports whether a connection comes from this user, or from root, as WSL's relay does.
func isOwnUsers(client, server netip.AddrPort) bool {
	host, err := sockdiag.Open()
	if err != nil {
		return false
	}
	defer host.Close()
	uid, found := host.UserOf(client, server)
	return found && (int(uid) == os.Geteuid() || uid == 0)
}

// socketFor returns what makes the sockets by which a published port reaches a server inside.
func (p *ports) socketFor(inside uint16) func(family int) (int, error) {
	if p.shared.Namespaces != nil {
		return p.shared.Namespaces.Socket
	}
	return func(family int) (int, error) {
		if !p.servesOnHost(family, inside) {
			return -1, unix.ECONNREFUSED
		}
		return unix.Socket(family, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	}
}

// servesOnHost reports whether what listens at a port of the host's loopback is the sandbox's own.
func (p *ports) servesOnHost(family int, port uint16) bool {
	host, err := sockdiag.Open()
	if err != nil {
		return false
	}
	defer host.Close()
	address := netip.AddrFrom4([4]byte{127, 0, 0, 1})
	if family == unix.AF_INET6 {
		address = netip.IPv6Loopback()
	}
	inodes, _ := host.Listeners(unix.IPPROTO_TCP, netip.AddrPortFrom(address, port))
	isForeign := func(inode uint32) bool { return !p.shared.Peers.Serves(inode) }
	return len(inodes) > 0 && !slices.ContainsFunc(inodes, isForeign)
}

func (p *ports) list() (list []cordon.Port) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, open := range p.open {
		list = append(list, open.Port)
	}
	return list
}

// leadsInside is [boundary.Lasting.Published].
func (p *ports) leadsInside(host uint16) bool {
	return slices.ContainsFunc(p.list(), func(port cordon.Port) bool { return port.Host == host })
}

func (p *ports) closeWhere(due func(openPort) bool) {
	p.open = slices.DeleteFunc(p.open, func(open openPort) bool {
		if due(open) && open.listener != nil {
			_ = open.listener.Close()
		}
		return due(open)
	})
}

func (p *ports) close() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.closed = true
	p.closeWhere(func(openPort) bool { return true })
}
