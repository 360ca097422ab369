package loopproxy

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/egress"
	"github.com/cordon-run/cordon/internal/policy/hosts"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

type rig struct {
	*Proxy
	port    string
	hits    atomic.Int32
	refused chan string
}

// start allows a.test on a test server's port.
func start(t *testing.T) *rig {
	t.Helper()
	r := &rig{refused: make(chan string, 10)}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		r.hits.Add(1)
		body, _ := io.ReadAll(req.Body)
		fmt.Fprintf(w, "%s %s %s%s", req.Host, req.RequestURI, body, req.Header.Get("Proxy-Authorization"))
	}))
	t.Cleanup(server.Close)
	r.port = fixture.Port(server.Listener)
	allowed, err := hosts.ParseAllowed("a.test:" + r.port)
	fixture.Must(t, err)
	pins, err := hosts.ParsePins("*.test=127.0.0.1")
	fixture.Must(t, err)
	r.Proxy, err = Start(allowed, pins, egress.Upstream{}, func(target string, rule cordon.Rule, _ ...string) { r.refused <- target + " " + string(rule) })
	fixture.Must(t, err)
	t.Cleanup(r.Close)
	return r
}

// send fills in $PORT and $LOGIN, and returns the whole answer.
func (r *rig) send(t *testing.T, text string) string {
	t.Helper()
	address, err := url.Parse(r.URL())
	fixture.Must(t, err)
	password, _ := address.User.Password()
	login := &http.Request{Header: http.Header{}}
	login.SetBasicAuth(address.User.Username(), password)
	conn, err := net.Dial("tcp", address.Host)
	fixture.Must(t, err)
	defer conn.Close()
	_, err = strings.NewReplacer("$PORT", r.port, "$LOGIN", "Proxy-Authorization: "+login.Header.Get("Authorization"), "\n", "\r\n").WriteString(conn, text)
	fixture.Must(t, err)
	answer, err := io.ReadAll(conn)
	fixture.Must(t, err)
	return string(answer)
}

func TestAnAllowedHostIsReached(t *testing.T) {
	r := start(t)
	for request, want := range map[string]string{
		"POST http://a.test:$PORT/p?q HTTP/1.1\nHost: b.test\n$LOGIN\nContent-Length: 2\n\nhi":         "a.test:" + r.port + " /p?q hi",
		"CONNECT A.test:$PORT HTTP/1.1\n$LOGIN\n\nGET /early HTTP/1.1\nHost: h\nConnection: close\n\n": "h /early ",
	} {
		if got := r.send(t, request); !strings.HasPrefix(got, "HTTP/1.1 200") || !strings.HasSuffix(got, want) {
			t.Errorf("%q: got %q", request, got)
		}
	}
	var result cordon.Result
	r.Finish(t.Context(), &result)
	if c := result.Connections; len(c) != 1 || c[0].Host != "a.test:"+r.port || c[0].Address != "127.0.0.1:"+r.port ||
		c[0].Count != 2 || c[0].BytesSent == 0 || c[0].BytesReceived == 0 || c[0].Error != "" {
		t.Errorf("got %+v", c)
	}
}

func TestAllElseIsTurnedAway(t *testing.T) {
	r := start(t)
	for request, want := range map[string]string{
		"CONNECT a.test:$PORT HTTP/1.1\n\n":                                          "407",
		"CONNECT b.test:$PORT HTTP/1.1\nProxy-Authorization: Basic Y29yZG9uOg==\n\n": "407",
		"GET http://b.test:$PORT/ HTTP/1.1\nHost: a.test:$PORT\n$LOGIN\n\n":          "403",
		"CONNECT a.test HTTP/1.1\n$LOGIN\n\n":                                        "400",
		"CONNECT *.test:$PORT HTTP/1.1\n$LOGIN\n\n":                                  "400",
		"GET / HTTP/1.1\nHost: a.test:$PORT\n$LOGIN\n\n":                             "400",
		"hello\n": "400",
		"CONNECT a.test:$PORT HTTP/1.1\n$LOGIN\nX: " + strings.Repeat("x", maxHead) + "\n\n": "400",
	} {
		if got := r.send(t, request); !strings.HasPrefix(got, "HTTP/1.1 "+want) {
			t.Errorf("%.80q: got %q", request, got)
		}
	}
	if r.hits.Load() != 0 || len(r.refused) != 1 || <-r.refused != "b.test:"+r.port+" network" {
		t.Error("want no request to arrive, and one denial: a stranger's request is none")
	}
}

func TestFinishDoesNotWaitForAnIdleClient(t *testing.T) {
	r := start(t)
	conn, err := net.Dial("tcp", r.listener.Addr().String())
	fixture.Must(t, err)
	defer conn.Close()
	r.Finish(t.Context(), &cordon.Result{})
	if _, err := conn.Read(make([]byte, 1)); err == nil {
		t.Error("the connection is still served")
	}
}
