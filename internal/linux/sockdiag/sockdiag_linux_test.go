package sockdiag

import (
	"crypto/rand"
	"net"
	"net/netip"
	"slices"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestListenersGoByAddressAndProtocol(t *testing.T) {
	conn, err := Open()
	fixture.Must(t, err)
	defer conn.Close()
	server, err := net.Listen("tcp4", "127.0.0.77:0")
	fixture.Must(t, err)
	defer server.Close()
	at := server.Addr().(*net.TCPAddr).AddrPort()
	at = netip.AddrPortFrom(at.Addr().Unmap(), at.Port())
	for _, c := range []struct {
		protocol uint8
		addr     netip.AddrPort
		want     int
	}{
		{unix.IPPROTO_TCP, at, 1},
		{unix.IPPROTO_UDP, at, 0},
		{unix.IPPROTO_TCP, netip.AddrPortFrom(at.Addr().Next(), at.Port()), 0},
	} {
		inodes, err := conn.Listeners(c.protocol, c.addr)
		if err != nil || len(inodes) != c.want {
			t.Errorf("%+v: %v, %v", c, inodes, err)
		}
	}
}

func TestBoundHasAnAbstractSocketUntilItIsClosed(t *testing.T) {
	conn, err := Open()
	fixture.Must(t, err)
	defer conn.Close()
	name := rand.Text()
	listens := func() bool {
		bound, err := conn.Bound()
		fixture.Must(t, err)
		return slices.ContainsFunc(bound, func(s Unix) bool { return s.Name == "\x00"+name && s.Listens })
	}
	server, err := net.Listen("unix", "@"+name)
	fixture.Must(t, err)
	if !listens() {
		t.Error("the socket is not listed")
	}
	fixture.Must(t, server.Close())
	if listens() {
		t.Error("a closed socket is listed")
	}
}
