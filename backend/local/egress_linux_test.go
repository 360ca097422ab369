package local

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// newNetRig stands in for the host's name server, which says that every name is
// the loopback. It returns the way to see what that was asked.
func newNetRig(t *testing.T) (r *rig, asked func() []string) {
	t.Helper()
	server, err := net.ListenPacket("udp", "127.0.0.1:0")
	fixture.Must(t, err)
	var mu sync.Mutex
	var names []string
	go func() {
		for query := make([]byte, 1500); ; {
			n, from, err := server.ReadFrom(query)
			var m dnsmessage.Message
			if err != nil || m.Unpack(query[:n]) != nil {
				return
			}
			mu.Lock()
			names = append(names, m.Questions[0].Name.String())
			mu.Unlock()
			if m.Response, m.RecursionAvailable, m.Additionals = true, true, nil; m.Questions[0].Type == dnsmessage.TypeA {
				m.Answers = []dnsmessage.Resource{{
					Header: dnsmessage.ResourceHeader{Name: m.Questions[0].Name, Class: dnsmessage.ClassINET},
					Body:   &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}},
				}}
			}
			reply, _ := m.Pack()
			_, _ = server.WriteTo(reply, from)
		}
	}()
	usual := net.DefaultResolver
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.Dial("udp", server.LocalAddr().String())
	}}
	t.Cleanup(func() { net.DefaultResolver, _ = usual, server.Close() })
	return newRig(t), func() []string {
		mu.Lock()
		defer mu.Unlock()
		return slices.Compact(slices.Clone(names))
	}
}

func (r *rig) web() (port string) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "hello") }))
	r.Cleanup(server.Close)
	return fixture.Port(server.Listener)
}

func (r *rig) tcp(serve func(*net.TCPConn)) (port string) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(r, err)
	r.Cleanup(func() { _ = listener.Close() })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go func() {
				defer conn.Close()
				serve(conn.(*net.TCPConn))
			}()
		}
	}()
	return fixture.Port(listener)
}

func TestEveryKindOfClientIsNamedAndThenCarried(t *testing.T) {
	for name, script := range map[string]string{
		"curl":        `curl -sf http://API.example.test:PORT/`,
		"bash":        `exec 3<>/dev/tcp/api.example.test/PORT && printf 'GET / HTTP/1.0\r\n\r\n' >&3 && cat <&3`,
		"raw socket":  `py 's = socket.socket(); s.connect(("api.example.test.", PORT)); s.send(b"GET / HTTP/1.0\r\n\r\n"); print(s.makefile().read())'`,
		"IPv6 socket": `py 's = socket.socket(socket.AF_INET6); s.connect(("::ffff:" + socket.gethostbyname("api.example.test"), PORT)); s.send(b"GET / HTTP/1.0\r\n\r\n"); print(s.makefile().read())'`,
		"addrconfig":  `py 'a = socket.getaddrinfo("api.example.test", PORT, socket.AF_INET, flags=socket.AI_ADDRCONFIG); s = socket.create_connection(a[0][4], 9); s.send(b"GET / HTTP/1.0\r\n\r\n"); print(s.makefile().read())'`,
		"fetch":       `node -e 'fetch("http://api.example.test:PORT/").then(r => r.text()).then(console.log)'`,
	} {
		for _, abi := range []int{0, landlock.MinABI} {
			t.Run(fmt.Sprint(name, "/", abi), func(t *testing.T) {
				r, asked := newNetRig(t)
				port := r.web()
				script, host := strings.ReplaceAll(script, "PORT", port), "api.example.test:"+port
				r.backend.maxABI, r.policy.Network.Resolve = abi, []string{"*.example.test=127.0.0.1"}
				result := r.denied(script, "connect "+host)
				r.expect(result.ExitCode != 0 && len(result.Denials) == 1 && len(result.Connections) == 0, result, "one denial and no connection")
				r.elevate(result)
				result = r.works(script)
				c := result.Connections
				r.expect(strings.Contains(result.Stdout, "hello") && len(c) == 1 && c[0].Host == host && c[0].Address == "127.0.0.1:"+port &&
					c[0].Count == 1 && c[0].BytesSent > 0 && c[0].BytesReceived > 0 && len(asked()) == 0, result, "the answer, on record")
			})
		}
	}
}

func TestANameThatIsNotAllowedIsNeverResolved(t *testing.T) {
	r, asked := newNetRig(t)
	port := r.web()
	r.policy.Network.Hosts = []string{"*.allowed.test", "localhost:" + port}
	r.denied("getent hosts secret.other.test; curl -s allowed.test; curl -s https://notallowed.test; curl -s https://short", "connect short:443")
	if names := asked(); len(names) > 0 {
		t.Errorf("the name server heard of %v", names)
	}
	if r.works("curl -sf a.allowed.test:" + port); !slices.Equal(asked(), []string{"a.allowed.test."}) {
		t.Errorf("the name server heard of %v", asked())
	}
}

func TestAnAllowedNameMustNotLeadToTheLoopback(t *testing.T) {
	r, _ := newNetRig(t)
	port := r.web()
	r.policy.Network.Hosts = []string{"rebound.test"}
	script := "curl -sf rebound.test:" + port
	result := r.denied(script, "connect rebound.test:"+port)
	r.expect(result.ExitCode != 0 && result.Denials[0].Rule == "private-address" && slices.Equal(result.Elevation.Hosts, []string{"127.0.0.1:" + port}),
		result, "a proposal of the address")
	r.elevate(result)
	r.works(script)
}

func TestTheHostsLoopbackIsOpenedByPort(t *testing.T) {
	r, _ := newNetRig(t)
	port, other := r.web(), r.web()
	r.policy.Network.Hosts = []string{"localhost:" + port}
	for _, r.policy.Observe = range []cordon.Observe{cordon.ObserveOff, cordon.ObserveAll} {
		r.works(fmt.Sprintf("curl -sf localhost:%s && curl -sf 127.0.0.1:%[1]s && ! curl -sf 127.0.0.2:%[1]s", port))
	}
	r.denied("curl -sf localhost:"+other, "connect 127.0.0.1:"+other)

	// The command's own server comes first, and the relay gives it nothing.
	result := r.works(fmt.Sprintf(`py 'own = socket.create_server(("", %s)); socket.create_connection(("localhost", %[1]s)); own.accept()' && ! curl -s localhost:1021`, port))
	r.expect(len(result.Connections) == 0, result, "no connection to the host")
}

func TestAConnectionEndsAsTheRealOneDoes(t *testing.T) {
	r, _ := newNetRig(t)
	r.policy.Network.Hosts, r.policy.Network.Resolve = []string{"db.test"}, []string{"db.test=127.0.0.1"}
	closed, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	fixture.Must(t, closed.Close())
	result := r.works(fmt.Sprintf(`py 'assert socket.socket().connect_ex(("db.test", %s)) == errno.ECONNREFUSED'`, fixture.Port(closed)))
	r.expect(strings.Contains(result.Connections[0].Error, "refused"), result, "the reason")

	// The server speaks first, and answers after the client's half has closed.
	port := r.tcp(func(conn *net.TCPConn) {
		fmt.Fprint(conn, "hi ")
		n, _ := io.Copy(io.Discard, conn)
		fmt.Fprint(conn, n)
	})
	r.works(`py 's = socket.create_connection(("db.test", ` + port + `)); assert s.recv(3) == b"hi "; s.sendall(bytes(5000000)); s.shutdown(1); assert s.makefile().read() == "5000000"'`)

	port = r.tcp(func(conn *net.TCPConn) {
		_, _ = conn.Read(make([]byte, 1))
		_ = conn.SetLinger(0)
	})
	result = r.run(`py 's = socket.create_connection(("db.test", ` + port + `)); s.send(b"x"); s.recv(1)'`)
	r.expect(strings.Contains(result.Stderr, "ConnectionResetError"), result, "a reset")

	// What is sent just before the end still arrives, and a silent server does not hold the run.
	got, release := make(chan int64, 1), make(chan bool)
	defer close(release)
	port = r.tcp(func(conn *net.TCPConn) {
		n, _ := io.Copy(io.Discard, conn)
		got <- n
		<-release
	})
	if r.works("head -c 3000000 /dev/zero >/dev/tcp/db.test/" + port); <-got != 3000000 {
		t.Error("the end of the upload was lost")
	}
}

func TestOnlyTCPIsCarried(t *testing.T) {
	r, _ := newNetRig(t)
	r.policy.Network.Hosts = []string{"time.test"}
	result := r.denied(`py 'socket.socket(type=socket.SOCK_DGRAM).sendto(b"x", ("time.test", 123))'`, "connect time.test:123")
	r.expect(result.Denials[0].Rule == "not-tcp" && result.Elevation == nil && result.ExitCode != 0, result, "no proposal")
	r.works(`py 'socket.getaddrinfo("any.test", 80); socket.create_server((socket.gethostbyname(socket.gethostname()), 0))'`)
}

func TestTheCommandNeverHoldsASocketOfTheHost(t *testing.T) {
	r, _ := newNetRig(t)
	port, other := r.web(), r.web()
	r.policy.Network.Hosts, r.policy.Observe = []string{"localhost:" + port}, cordon.ObserveOff
	// Connecting to AF_UNSPEC frees a TCP socket for another address.
	r.works(`py 's = socket.create_connection(("127.0.0.1", ` + port + `)); assert ctypes.CDLL(None).connect(s.fileno(), bytes(16), 16) == 0
assert s.connect_ex(("127.0.0.1", ` + other + `)) != 0'`)
}

func TestAnUpstreamProxyGetsTheNameAndTheCommandNoPassword(t *testing.T) {
	r, _ := newNetRig(t)
	seen := make(chan string, 2)
	port := r.tcp(func(conn *net.TCPConn) {
		head := make([]byte, 500)
		n, _ := conn.Read(head)
		seen <- string(head[:n])
		fmt.Fprint(conn, "HTTP/1.1 200 OK\r\n\r\nthrough")
	})
	t.Setenv("HTTPS_PROXY", "http://me:fake-password@127.0.0.1:"+port)
	r.policy.Network.Hosts = []string{"far.test:443", "127.0.0.1:443"}
	result := r.works("cat </dev/tcp/far.test/443; env")
	r.expect(strings.HasPrefix(result.Stdout, "through") && !strings.Contains(fixture.JSON(result), "fake-password"), result, "the tunnel")
	if head := <-seen; !strings.HasPrefix(head, "CONNECT far.test:443 ") || !strings.Contains(head, "Basic bWU6ZmFrZS1wYXNzd29yZA==") {
		t.Errorf("the proxy got %q", head)
	}
	if r.denied("cat </dev/tcp/other.test/443", "connect other.test:443"); len(seen) > 0 {
		t.Error("the proxy heard of a host that is not allowed")
	}
}

func TestASlowHostGetsAllThatWasSentOrTheResultSaysSo(t *testing.T) {
	r, _ := newNetRig(t)
	r.policy.Network.Hosts, r.policy.Limits.Grace = []string{"localhost"}, time.Second
	got, release := make(chan int64, 1), make(chan bool)
	defer close(release)
	port := r.tcp(func(conn *net.TCPConn) {
		var total int64
		for n := int64(1); n > 0; total += n {
			n, _ = io.CopyN(io.Discard, conn, 64<<10)
			time.Sleep(15 * time.Millisecond)
		}
		got <- total
	})
	result := r.works("head -c 16000000 /dev/zero >/dev/tcp/localhost/" + port)
	r.expect(<-got == 16000000 && result.Connections[0].Error == "", result, "all of the upload")

	result = r.works("not timeout .5 cat /dev/zero >/dev/tcp/localhost/" + r.tcp(func(*net.TCPConn) { <-release }))
	r.expect(strings.Contains(result.Connections[0].Error, "did not take all"), result, "word of the loss")
}

// The proxy stands in for a host that is slow to answer, and does so once the command has seen its call return.
func TestANonBlockingConnectDoesNotWaitForASlowHost(t *testing.T) {
	for status, then := range map[string]string{"200": `== 0; s.setblocking(True); assert s.recv(2) == b"hi"`, "502": "!= 0"} {
		for _, open := range []string{`socket.socket(); s.setblocking(False); a = ("slow.test", 443)`, `socket.socket(socket.AF_INET6); s.setblocking(False); a = ("::ffff:" + socket.gethostbyname("slow.test"), 443)`} {
			r, _ := newNetRig(t)
			t.Setenv("https_proxy", "127.0.0.1:"+r.tcp(func(conn *net.TCPConn) {
				_, _ = conn.Read(make([]byte, 500))
				r.awaitFile("returned")
				fmt.Fprint(conn, "HTTP/1.1 "+status+" x\r\n\r\nhi")
			}))
			r.policy.Network.Hosts = []string{"slow.test", "localhost:443"}
			r.works(`py 'import select; s = ` + open + `; assert s.connect_ex(a) == errno.EINPROGRESS; assert not select.select([], [s], [], .1)[1]
open("returned", "w"); select.select([], [s], []); assert s.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR) ` + then + `'`)
		}
	}
}

func TestClosedConnectionsMakeWayForNewOnes(t *testing.T) {
	r, _ := newNetRig(t)
	release := make(chan bool)
	defer close(release)
	r.policy.Network.Hosts = []string{"app.localhost"}
	r.works(`py '[socket.create_connection(("127.0.0.1", ` + r.tcp(func(*net.TCPConn) { <-release }) + `)).close() for _ in range(1100)]'`)
}
