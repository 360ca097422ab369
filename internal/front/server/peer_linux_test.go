package server

import (
	"net"
	"os"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestThePeersUserIsKnownUntilItHangsUp(t *testing.T) {
	listener, err := Listen(t.Context(), "127.0.0.1:0", false)
	fixture.Must(t, err)
	defer listener.Close()
	client, err := new(net.Dialer).DialContext(t.Context(), "tcp", listener.Addr().String())
	fixture.Must(t, err)
	conn, err := listener.Accept()
	fixture.Must(t, err)
	defer conn.Close()
	if uid, known := peerUser(conn); !known || uid != os.Geteuid() || fromAnotherUser(conn) {
		t.Errorf("got %d, %v", uid, known)
	}
	// The kernel then reports uid 0, which must not pass for root.
	fixture.Must(t, client.Close())
	fixture.Await(t, "the socket is nobody's", func() bool { return fromAnotherUser(conn) })
}
