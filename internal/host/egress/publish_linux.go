package egress

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/netns"
)

// maxPublishedConnections is how many one port carries at once. Further ones wait.
const maxPublishedConnections = 256

// A PublishedPort listens on the host.
type PublishedPort struct {
	*net.TCPListener
	// Inside is the port that it leads to.
	Inside uint16
	// Socket makes a TCP socket of the sandbox's network.
	Socket func(family int) (int, error)
	// Use is called for each connection, and what it returns when that has ended.
	Use func() (done func())
	// Admit, if not nil, decides on each connection.
	Admit func(client, server netip.AddrPort) bool
}

// Listen opens a port of 127.0.0.1, or any free one for zero, and returns its number.
func (p *PublishedPort) Listen(host uint16) (_ uint16, err error) {
	p.TCPListener, err = net.ListenTCP("tcp4", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: int(host)})
	if err != nil {
		return 0, err
	}
	return p.Addr().(*net.TCPAddr).AddrPort().Port(), nil
}

// Serve carries connections until the port is closed.
func (p *PublishedPort) Serve() {
	for room := make(chan struct{}, maxPublishedConnections); ; {
		outside, err := p.AcceptTCP()
		if errors.Is(err, net.ErrClosed) {
			return
		}
		if err != nil {
			time.Sleep(10 * time.Millisecond) // out of descriptors
			continue
		}
		if !p.admits(outside) {
			_, _ = outside.SetLinger(0), outside.Close()
			continue
		}
		room <- struct{}{}
		go func() {
			defer p.Use()()
			p.carry(outside)
			<-room
		}()
	}
}

func (p *PublishedPort) admits(outside *net.TCPConn) bool {
	client, server := outside.RemoteAddr().(*net.TCPAddr), outside.LocalAddr().(*net.TCPAddr)
	return p.Admit == nil || p.Admit(client.AddrPort(), server.AddrPort())
}

func (p *PublishedPort) carry(outside *net.TCPConn) {
	defer outside.Close()
	inside, err := p.dial(unix.AF_INET, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: int(p.Inside)})
	if err != nil { // a server for "localhost" may have only this one
		inside, err = p.dial(unix.AF_INET6, &unix.SockaddrInet6{Addr: netip.IPv6Loopback().As16(), Port: int(p.Inside)})
	}
	if err != nil {
		_ = outside.SetLinger(0)
		return
	}
	defer inside.Close()
	pass := func(to, from *net.TCPConn) {
		if _, err := io.Copy(to, from); err != nil {
			_, _ = to.SetLinger(0), to.Close()
		}
		_ = to.CloseWrite()
	}
	sent := make(chan struct{})
	go func() {
		defer close(sent)
		pass(inside, outside)
	}()
	pass(outside, inside)
	<-sent
}

func (p *PublishedPort) dial(family int, address unix.Sockaddr) (*net.TCPConn, error) {
	socket, err := p.Socket(family)
	if err != nil {
		return nil, err
	}
	file := os.NewFile(uintptr(socket), "published")
	defer file.Close()
	netns.Unpace(socket)
	// A server with a full queue would make the call wait for minutes.
	_ = unix.SetsockoptTimeval(socket, unix.SOL_SOCKET, unix.SO_SNDTIMEO, &unix.Timeval{Sec: 10})
	for err = unix.Connect(socket, address); errors.Is(err, unix.EINTR); {
		err = unix.Connect(socket, address)
	}
	if err != nil && !errors.Is(err, unix.EISCONN) {
		return nil, err
	}
	conn, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	return conn.(*net.TCPConn), nil
}
