package local

import (
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// onBothKernels runs a test with Landlock closing the sockets, where the host's
// can, and with the observer doing so.
func onBothKernels(t *testing.T, test func(r *rig)) {
	t.Helper()
	for name, abi := range map[string]int{"this kernel": 0, "oldest kernel": landlock.MinABI} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.backend.maxABI = abi
			test(r)
		})
	}
}

// serve greets every client, and counts them.
func (r *rig) serve(network, address string) (net.Addr, *atomic.Int32) {
	listener, err := net.Listen(network, address)
	fixture.Must(r, err)
	r.Cleanup(func() { _ = listener.Close() })
	clients := new(atomic.Int32)
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			clients.Add(1)
			_, _ = conn.Write([]byte("hi"))
			_ = conn.Close()
		}
	}()
	return listener.Addr(), clients
}

func dial(path string) string {
	return fmt.Sprintf(`py 's = socket.socket(socket.AF_UNIX); s.connect("%s"); assert s.recv(2) == b"hi"'`, path)
}

func TestTheHostsUnixSocketsAreClosed(t *testing.T) {
	onBothKernels(t, func(r *rig) {
		for _, path := range []string{r.Out + "/s", r.Workspace + "/s", r.Dir + "/.ssh/agent", fixture.TempIn(r, "/tmp") + "/s"} {
			_, clients := r.serve("unix", path)
			r.policy = r.Policy()
			r.policy.Observe = "off"
			unobserved := r.run(dial(path))
			r.policy.Observe = "all"
			result := r.denied(dial(path), "socket "+path)
			r.expect(unobserved.ExitCode != 0 && result.ExitCode != 0 && clients.Load() == 0, result, "no connection")
			r.elevate(result)
			r.works(dial(path))
		}
	})
}

func TestTheHostsAbstractSocketsAreClosed(t *testing.T) {
	onBothKernels(t, func(r *rig) {
		_, clients := r.serve("unix", "@"+r.Dir)
		result := r.denied(dial(`\0`+r.Dir), "socket @"+r.Dir)
		r.expect(clients.Load() == 0 && result.Elevation == nil, result, "no connection and no proposal")
		r.Sh(r.command(dial(`\0` + r.Dir)).Args[2])
	})
}

func TestTheHostsDatagramSocketsAreClosed(t *testing.T) {
	onBothKernels(t, func(r *rig) {
		conn, err := net.ListenPacket("unixgram", r.Out+"/log")
		fixture.Must(r, err)
		defer conn.Close()
		send := `py 'socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(b"%s", OUT + "/log")'`
		r.policy.Observe = "off"
		r.run(fmt.Sprintf(send, "inside"))
		r.Sh(r.command(fmt.Sprintf(send, "host")).Args[2])
		first := make([]byte, 16)
		if n, _, _ := conn.ReadFrom(first); string(first[:n]) != "host" {
			r.Errorf("got %q", first[:n])
		}
	})
}

func TestTheCommandsOwnSocketsWork(t *testing.T) {
	onBothKernels(t, func(r *rig) {
		// The host uses the same port, which is no bar.
		address, clients := r.serve("tcp", "127.0.0.1:0")
		r.works(`py '
for family, at in [(socket.AF_UNIX, p) for p in ("s", "/tmp/s", "/dev/shm/s", "\0s")] + [(socket.AF_INET, ("127.0.0.1", ` + strings.Split(address.String(), ":")[1] + `))]:
    server = socket.socket(family); server.bind(at); server.listen()
    client = socket.socket(family); client.connect(at); client.send(b"x")
    assert server.accept()[0].recv(1) == b"x"
'`)
		if clients.Load() != 0 {
			r.Error("the host's server was reached")
		}
	})
}

func TestAConnectionIsADenialOnlyIfItCouldHaveWorked(t *testing.T) {
	onBothKernels(t, func(r *rig) {
		listener, err := net.ListenUnix("unix", &net.UnixAddr{Name: r.Out + "/stale"})
		fixture.Must(r, err)
		listener.SetUnlinkOnClose(false)
		fixture.Must(r, listener.Close())
		udp, err := net.ListenPacket("udp", "127.0.0.1:0")
		fixture.Must(r, err)
		defer udp.Close()
		port := strings.Split(udp.LocalAddr().String(), ":")[1]
		r.works("! " + dial(r.Out+"/stale") + " && ! " + dial(r.Out+"/missing") + " && ! (: </dev/tcp/127.0.0.1/1)")
		r.denied(`py 'socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("127.0.0.1", `+port+`))'`, "connect 127.0.0.1:"+port)
		r.denied(`py 'socket.socket(type=socket.SOCK_DGRAM).sendmsg([b"x"], [], 0, ("0.0.0.0", `+port+`))'`, "connect 127.0.0.1:"+port)
		// An address for documentation, tried only once the namespace is seen to have no way out.
		r.denied("test $(grep -c : /proc/net/dev) -ge 1 -a $(wc -l </proc/net/route) -le 1 && : </dev/tcp/192.0.2.1/443", "connect 192.0.2.1:443")
	})
}
