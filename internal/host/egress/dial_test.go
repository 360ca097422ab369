package egress

import (
	"context"
	"errors"
	"io"
	"net"
	"net/netip"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cordon-run/cordon/internal/base/environ"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A world stands in for the network: no test here opens a socket.
type world struct {
	allow, pins, env string
	// answer is the addresses of every name.
	answer string
	// heard is what a proxy says, and said what it was told.
	heard string
	said  strings.Builder

	mu              sync.Mutex
	looked, dialled []string
}

const ownAddress, refusing, silent = "192.0.2.100", "192.0.2.8", "192.0.2.9"

type fakeConn struct {
	net.Conn
	from io.Reader
	to   io.Writer
}

func (c fakeConn) Read(data []byte) (int, error)  { return c.from.Read(data) }
func (c fakeConn) Write(data []byte) (int, error) { return c.to.Write(data) }
func (fakeConn) RemoteAddr() net.Addr             { return &net.TCPAddr{} }
func (fakeConn) Close() error                     { return nil }

func (w *world) lookup(_ context.Context, name string) (addrs []netip.Addr, _ error) {
	w.looked = append(w.looked, name)
	for addr := range strings.FieldsSeq(w.answer) {
		addrs = append(addrs, netip.MustParseAddr(addr))
	}
	w.answer = "127.0.0.1" // a second lookup is led astray
	return addrs, nil
}

func (w *world) dial(ctx context.Context, address string) (net.Conn, error) {
	switch host, _, _ := net.SplitHostPort(address); host {
	case refusing:
		return nil, syscall.ECONNREFUSED
	case silent:
		<-ctx.Done()
		return nil, ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.dialled = append(w.dialled, address)
	return fakeConn{from: strings.NewReader(w.heard), to: &w.said}, nil
}

func (w *world) open(t *testing.T, target string) (net.Conn, error) {
	t.Helper()
	allowed, allowErr := hosts.Parse(strings.Fields(w.allow)...)
	pins, pinErr := hosts.ParsePins(strings.Fields(w.pins)...)
	to, err := hosts.ParseTarget(target)
	fixture.Must(t, errors.Join(allowErr, pinErr, err))
	d := dialer{
		pins: pins, lookup: w.lookup, dial: w.dial,
		upstream: UpstreamFrom(func(name string) string { return environ.Get(strings.Fields(w.env), name) }),
		own:      func() []netip.Addr { return []netip.Addr{netip.MustParseAddr(ownAddress)} },
	}
	conn, _, err := d.open(t.Context(), allowed, to)
	return conn, err
}

func (w *world) reached() string { return strings.Join(w.dialled, " ") }

const established = "HTTP/1.1 200 OK\r\n\r\n"

func TestANameThatIsNotAllowedIsNeverLookedUp(t *testing.T) {
	for _, w := range []*world{{}, {allow: "b.test a.test:80"}, {pins: "a.test=192.0.2.1"}, {env: "all_proxy=proxy.test"}} {
		if _, err := w.open(t, "a.test:443"); err == nil || len(w.looked)+len(w.dialled) > 0 {
			t.Errorf("%+v: %v", w, err)
		}
	}
}

func TestANameLeadsNearbyOnlyIfThatIsListedOrPinned(t *testing.T) {
	for addr := range strings.FieldsSeq("127.0.0.1 ::1 ::ffff:10.0.0.1 192.168.0.1 fd00::1 169.254.0.1 169.254.169.254 " + ownAddress) {
		want := netip.AddrPortFrom(netip.MustParseAddr(addr).Unmap(), 443).String()
		for _, w := range []*world{{allow: "a.test"}, {allow: "@internet"}, {allow: "a.test " + want + "0"}, {allow: "a.test", env: "all_proxy=proxy.test"}} {
			w.answer = addr
			_, err := w.open(t, "a.test:443")
			if nearby, ok := errors.AsType[*NearbyError](err); !ok || nearby.Address.String() != want || w.reached() != "" {
				t.Errorf("%s: %+v: %v", addr, w, err)
			}
		}
		for _, w := range []*world{{allow: "a.test " + want, answer: addr}, {allow: "a.test", pins: "a.test=" + addr}} {
			if _, err := w.open(t, "a.test:443"); err != nil || w.reached() != want || w.pins != "" && w.looked != nil {
				t.Errorf("%s: %+v: %v", addr, w, err)
			}
		}
	}
}

func TestTheFirstCheckedAddressThatAnswersIsDialled(t *testing.T) {
	for answer, want := range map[string]string{
		"192.0.2.1": "192.0.2.1:443", "10.0.0.1 192.0.2.1 ::1": "192.0.2.1:443",
		refusing + " 2001:db8::1": "[2001:db8::1]:443", silent + " 192.0.2.1": "192.0.2.1:443",
		refusing + " 10.0.0.1 " + refusing: "", "": "",
	} {
		w := &world{allow: "a.test", answer: answer}
		if conn, err := w.open(t, "a.test:443"); (err == nil) != (want != "") || (conn == nil) == (err == nil) || w.reached() != want || len(w.looked) != 1 {
			t.Errorf("%s: %+v: %v", answer, w, err)
		}
	}
}

func TestAProxyIsNotGivenANameWithAnyNearbyAddress(t *testing.T) {
	for answer, want := range map[string]string{"192.0.2.1 10.0.0.1": "", "192.0.2.1": "p:80", "": "p:80"} {
		w := &world{allow: "a.test", answer: answer, env: "all_proxy=p", heard: established}
		if _, err := w.open(t, "a.test:443"); (err == nil) != (want != "") || w.reached() != want {
			t.Errorf("%s: %+v: %v", answer, w, err)
		}
	}
}

func TestTheEnvironmentChoosesTheProxy(t *testing.T) {
	const direct = "192.0.2.1:443"
	for _, c := range [][3]string{ // environment, target, dialled
		{"http_proxy=h https_proxy=s", "a.test:80", "h:80"},
		{"HTTPS_PROXY=upper https_proxy=http://s:3128/ all_proxy=all", "a.test:443", "s:3128"},
		{"http_proxy=h HTTPS_PROXY=s", "a.test:22", "s:80"},
		{"http_proxy=h", "a.test:443", direct},
		{"all_proxy=p", "localhost:443", "127.0.0.1:443"},
		{"all_proxy=p NO_PROXY=*", "a.test:443", direct},
		{"all_proxy=p no_proxy=b.test,,.a.test", "a.test:443", direct},
		{"all_proxy=p no_proxy=a.test:443", "b.a.test:443", direct},
		{"all_proxy=p no_proxy=192.0.2.0/24", direct, direct},
		{"all_proxy=p no_proxy=a.test,ba.test:80,.", "ba.test:443", "p:80"},
	} {
		w := &world{allow: "* localhost", answer: "192.0.2.1", env: c[0], heard: established}
		if _, err := w.open(t, c[1]); err != nil || w.reached() != c[2] {
			t.Errorf("%q: dialled %s, %v", c, w.reached(), err)
		}
	}
}

func TestATunnelLogsInAndKeepsTheServersFirstBytes(t *testing.T) {
	for _, c := range [][4]string{ // proxy, pin, its answers, the end of what it is told
		{"http://me:pw@p", "", established, "CONNECT a.test:443 HTTP/1.1\r\nHost: a.test:443\r\nProxy-Authorization: Basic bWU6cHc=\r\n\r\n"},
		{"p", "a.test=10.0.0.1", "HTTP/1.0 200\n\n", "CONNECT 10.0.0.1:443 HTTP/1.1\r\nHost: 10.0.0.1:443\r\n\r\n"},
		{"socks5://me:pw@p", "", "\x05\x02" + "\x01\x00" + "\x05\x00\x00\x01\x00\x00\x00\x00\x00\x00", "\x02me\x02pw" + "\x05\x01\x00\x03\x06a.test\x01\xbb"},
	} {
		w := &world{allow: "a.test", env: "all_proxy=" + c[0], pins: c[1], heard: c[2] + "hello"}
		conn, err := w.open(t, "a.test:443")
		fixture.Must(t, err)
		if rest, _ := io.ReadAll(conn); string(rest) != "hello" || !strings.HasSuffix(w.said.String(), c[3]) {
			t.Errorf("%s: sent %q, then read %q", c[0], w.said.String(), rest)
		}
	}
}

func TestAFailingProxyIsAnErrorWithoutThePassword(t *testing.T) {
	for _, proxy := range strings.Fields("me:4711@p socks5://me:4711@p ftp://me:4711@p me:4711%zz@p me:4711@" + refusing + " me:4711/x@p me:4711#x@p me:x@4711?x@p") {
		for _, heard := range []string{"", "HTTP/1.1 407 Log in\r\n\r\n", "SSH 2\n\n", "\n\n", "\x05\x02\x01\x01", "HTTP/1.1 200 " + strings.Repeat("x", 1<<15) + "\n\n"} {
			w := &world{allow: "a.test", env: "all_proxy=" + proxy, heard: heard}
			if _, err := w.open(t, "a.test:443"); err == nil || strings.Contains(err.Error()+w.reached(), "4711") {
				t.Errorf("%s, %.20q: %v", proxy, heard, err)
			}
		}
	}
}
