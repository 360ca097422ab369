package daemon

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/netns"
	"github.com/cordon-run/cordon/internal/linux/sockdiag"
)

// servicePorts are where a program of the host may send a login, or take orders, without asking who listens:
// proxies, databases, queues, container engines, X11, debuggers, model servers, sign-in callbacks and Cordon's own.
var servicePorts = []uint16{
	1080, 3128, 8118, 9050, 9150,
	1433, 1521, 3306, 5432, 5433, 6379, 9042, 9200, 11211, 27017, 1883, 4222, 5672, 9092,
	2375, 2376, 2379, 6443, 8200, 8500, 4317, 4318, 5037, 5900, 6000, 6001, 6010, 6011, 9222, 9229,
	1234, 4096, 11434, 1455, 8085, 54545, 7300, 7400, 7401,
}

// startForwarding makes [ports.forward] take effect.
func (p *ports) startForwarding() error {
	inside, err := sockdiag.Open()
	if err == nil && p.shared.Namespaces != nil {
		inside.Close()
		var fd int
		fd, err = p.shared.Namespaces.Socket(unix.AF_NETLINK)
		inside = sockdiag.Conn(fd)
	}
	if err != nil {
		return err
	}
	p.inside = &inside
	p.hosts, p.last, p.told = map[uint16]bool{}, map[uint16]uint16{}, map[cordon.Port]bool{}
	p.noteHosts()
	return nil
}

// forward opens a port for each server inside that has none, and closes those whose server has gone.
func (p *ports) forward() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inside == nil || p.closed {
		return
	}
	servers, err := p.inside.Servers()
	if err != nil {
		return
	}
	lacking := map[uint16]bool{}
	for _, server := range servers {
		if p.isOwnServer(server) {
			lacking[server.Address.Port()] = true
		}
	}
	p.closeWhere(func(open openPort) bool { return open.Forwarded && !lacking[open.Inside] })
	for _, open := range p.open {
		delete(lacking, open.Inside)
	}
	if len(lacking) > 0 {
		p.noteHosts()
	}
	for _, inside := range slices.Sorted(maps.Keys(lacking))[:min(len(lacking), maxPorts-len(p.open))] {
		p.forwardPort(inside)
	}
}

func (p *ports) isOwnServer(server sockdiag.Server) bool {
	if p.shared.Namespaces == nil {
		return p.shared.Peers.Serves(server.Inode)
	}
	address := server.Address.Addr()
	isLocalhost := address == netip.IPv6Loopback() || address == netip.AddrFrom4([4]byte{127, 0, 0, 1})
	return server.Address.Port() != netns.RelayPort && (isLocalhost || address.IsUnspecified())
}

func (p *ports) forwardPort(inside uint16) {
	for _, host := range []uint16{p.last[inside], inside} {
		if !p.mayTake(host) {
			continue
		}
		if _, err := p.listen(cordon.Port{Inside: inside, Host: host, Forwarded: true}); err == nil {
			return
		}
	}
	if opened, err := p.listen(cordon.Port{Inside: inside, Forwarded: true}); err == nil {
		p.last[inside] = opened.Host
	}
}

// mayTake decides whether a command may choose this port of the host. It must not stand in
// for a service that is down for a moment, or that listens only on another address.
func (p *ports) mayTake(host uint16) bool {
	const firstUnprivileged = 1024
	if p.shared.Namespaces == nil {
		return host != 0 // the server has it already
	}
	return host >= firstUnprivileged && !p.hosts[host] && !slices.Contains(servicePorts, host)
}

func (p *ports) noteHosts() {
	host, err := sockdiag.Open()
	if err != nil {
		return
	}
	defer host.Close()
	servers, _ := host.Servers()
	for _, server := range servers {
		port := server.Address.Port()
		if !slices.ContainsFunc(p.open, func(open openPort) bool { return open.Host == port }) {
			p.hosts[port] = true
		}
	}
}

// notes returns a sentence for each forwarded port that has had none.
func (p *ports) notes() (notes []string) {
	const most = 5
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, open := range p.open {
		if open.Forwarded && !p.told[open.Port] && len(notes) < most {
			p.told[open.Port] = true
			notes = append(notes, fmt.Sprintf("the user can open port %d at http://127.0.0.1:%d", open.Inside, open.Host))
		}
	}
	return notes
}
