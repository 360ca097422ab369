package sockdiag

import (
	"net"
	"os"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestOnlyASocketThatIsHeldHasAUser(t *testing.T) {
	server, err := net.Listen("tcp4", "127.0.0.1:0")
	fixture.Must(t, err)
	defer server.Close()
	client, err := net.Dial("tcp4", server.Addr().String())
	fixture.Must(t, err)
	own, peer := client.LocalAddr().(*net.TCPAddr).AddrPort(), server.Addr().(*net.TCPAddr).AddrPort()
	diag, err := Open()
	fixture.Must(t, err)
	defer diag.Close()
	if uid, found := diag.UserOf(own, peer); !found || int(uid) != os.Geteuid() {
		t.Errorf("got %d, %v", uid, found)
	}
	if _, found := diag.UserOf(peer, peer); found {
		t.Error("a listening socket passed for a client")
	}
	fixture.Must(t, client.Close())
	if _, found := diag.UserOf(own, peer); found {
		t.Error("a closed socket has a user")
	}
}
