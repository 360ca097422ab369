package local

import (
	"compress/gzip"
	"context"
	"crypto/tls"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/net/websocket"

	"github.com/cordon-run/cordon"
	_ "github.com/cordon-run/cordon/backend/local/https"
	"github.com/cordon-run/cordon/internal/host/secrets"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const realToken = "ghp_FAKEREALVALUE0123456789abcdefghijklm"

// An api serves HTTPS as api.example.com and other.example.com, and echoes the login.
type api struct {
	host, url string
	mu        sync.Mutex
	seen      []string
}

func (a *api) saw(text string) int {
	a.mu.Lock()
	defer a.mu.Unlock()
	return strings.Count(strings.Join(a.seen, "\n"), text)
}

func (a *api) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	login := r.Header.Get("Authorization")
	_, password, _ := r.BasicAuth()
	a.mu.Lock()
	a.seen = append(a.seen, fmt.Sprintln(r.Proto, r.Method, r.RequestURI, login, password))
	a.mu.Unlock()
	w.Header().Set("Echo", login)
	switch r.URL.Path {
	case "/gzip":
		w.Header().Set("Content-Encoding", "gzip")
		packed := gzip.NewWriter(w)
		fmt.Fprint(packed, login)
		_ = packed.Close()
	case "/range":
		http.ServeContent(w, r, "", time.Time{}, strings.NewReader(login))
	case "/brotli":
		w.Header().Set("Content-Encoding", "br")
		fmt.Fprint(w, "packed")
	case "/events":
		fmt.Fprintf(w, "data: %s\n\n", login)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	case "/socket":
		websocket.Server{Handler: func(c *websocket.Conn) {
			fmt.Fprint(c, login)
			_, _ = c.Read(make([]byte, 1))
		}}.ServeHTTP(w, r)
	case "/upload":
		n, _ := io.Copy(io.Discard, r.Body)
		fmt.Fprint(w, n)
	case "/repo/info/refs":
		if password == "" {
			w.Header().Set("WWW-Authenticate", "Basic")
			w.WriteHeader(http.StatusUnauthorized)
		}
	default:
		fmt.Fprint(w, login, r.URL.RawQuery)
	}
}

func (r *rig) api() *api {
	a := &api{}
	server := httptest.NewUnstartedServer(a)
	server.EnableHTTP2, server.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	server.TLS = &tls.Config{NextProtos: []string{"h2", "http/1.1"}}
	server.StartTLS()
	r.Cleanup(server.Close)
	r.Write("$OUT/ca.pem", string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw})))
	r.Setenv("SSL_CERT_FILE", r.Out+"/ca.pem")
	r.Setenv("TOKEN", realToken)
	a.host = "api.example.com:" + fixture.Port(server.Listener)
	a.url = "https://" + a.host
	r.policy.Network.Resolve = []string{"*.example.com=127.0.0.1"}
	r.policy.Network.Secrets = []cordon.Secret{{Name: "TOKEN", Hosts: []string{a.host}}}
	return a
}

func withAPIOnEachTier(t *testing.T, test func(r *rig, a *api)) {
	t.Helper()
	for _, name := range []string{"namespaces", "landlock"} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			r.backend.noNamespaces = name == "landlock"
			test(r, r.api())
		})
	}
}

const get = `get() { curl -sSfi -H "Authorization: Bearer $TOKEN" "$@"; }; `

func TestClientsSendTheSecretAndNeverSeeIt(t *testing.T) {
	withAPIOnEachTier(t, func(r *rig, a *api) {
		result := r.works(get + "U=" + a.url + `; env; get $U/two; get --http1.1 $U/one; curl -sSfi -u me:$TOKEN $U/basic
			get --compressed $U/gzip | grep -ac $TOKEN | grep -x 2; curl -sf -H "Authorization: $TOKEN" $U/gzip | gunzip | grep $TOKEN
			test "$(for r in 0-9 10-19 20-; do curl -sSf -r $r -H "Authorization: $TOKEN" $U/range; done)" = $TOKEN
			not get $U/brotli; get "$U/query?t=$TOKEN"
			for v in --http1.1 --http2; do test $(head -c 9000000 /dev/zero | curl -sSf $v -T - $U/upload) = 9000000; done
			git -c credential.helper='!f() { echo username=me; echo password=$TOKEN; }; f' ls-remote $U/repo
			node -e 'fetch(process.argv[1], {headers: {authorization: process.env.TOKEN}}).then(r => r.text()).then(console.log)' $U/node
			py 'import sys, http.client as h
def ask(path, **more):
    c = h.HTTPSConnection(sys.argv[1]); c.request("GET", path, headers=dict(Authorization=os.environ["TOKEN"], **more)); return c.getresponse()
assert os.environ["TOKEN"] in ask("/events").readline().decode()
r = ask("/socket", Upgrade="websocket", Connection="Upgrade", **{"Sec-WebSocket-Key": "a" * 22 + "==", "Sec-WebSocket-Version": "13"})
assert r.fp.read(42)[2:].decode() == os.environ["TOKEN"]' ` + a.host + `
			not grep -q PRIVATE $SSL_CERT_FILE`)
		for _, want := range []string{"HTTP/2.0 GET /two Bearer ", "HTTP/1.1 GET /one Bearer ", "/node ", "/events ", "/socket "} {
			r.expect(a.saw(want+realToken) == 1, result, "the server to see "+want+"in "+fmt.Sprint(a.seen))
		}
		r.expect(a.saw("= "+realToken) >= 2 && a.saw("t="+realToken) == 0, result, "two Basic logins, and no secret in the query: "+fmt.Sprint(a.seen))
		r.expect(!strings.Contains(fixture.JSON(result), "FAKEREAL") && !strings.Contains(result.Stdout, "RkFLRVJFQUx"), result, "no secret")
		r.expect(fixture.JSON(result.Requests[0]) == fixture.JSON(cordon.Request{
			Method: "GET", Host: a.host, Path: "/two", Status: 200, Secrets: []string{"TOKEN"}, Count: 1,
		}), result, "the request on record")
		r.Sh("! grep -rq FAKEREAL " + r.State)

		r.policy.Network.Secrets[0].Query = true
		result = r.works(`curl -sSf "` + a.url + `/query?t=$TOKEN" | grep -x t=$TOKEN`)
		r.expect(a.saw("t="+realToken) == 1, result, "the secret in the query")
	})
}

func TestASecretGoesOnlyToItsHostOverCheckedTLS(t *testing.T) {
	r := newRig(t)
	a := r.api()
	other, plain := strings.Replace(a.host, "api", "other", 1), "api.example.com:"+r.web()
	greeter := r.tcp(func(c *net.TCPConn) { fmt.Fprintln(c, "hello") })
	r.policy.Network.Hosts = []string{other}
	r.policy.Network.Secrets[0].Hosts = []string{"api.example.com"}
	result := r.works(get + "get --cacert $OUT/ca.pem https://" + other + "; curl -sf " + plain + "; grep hello </dev/tcp/api.example.com/" + greeter)
	r.expect(a.saw("Bearer ghp_") == 1 && len(result.Requests) == 1, result, "the other host to be left alone")
	result = r.denied(get+"get http://"+plain+"/a", "request GET "+plain+"/a")
	r.expect(result.Denials[0].Rule == cordon.RulePlainHTTP && result.Elevation == nil, result, "nothing to grant")
	r.denied(get+"get -H 'Host: "+other+"' "+a.url+"/a", "request GET "+a.host+"/a")
	r.denied(get+"get -k -H 'Host: "+a.host+"' --connect-to ::"+a.host+" https://"+other+"/a", "request GET "+a.host+"/a")

	r.Setenv("SSL_CERT_FILE", "")
	cmd := r.command(get + "get " + a.url)
	cmd.Env = append(cmd.Env, "SSL_CERT_FILE="+r.Out+"/ca.pem")
	result, err := r.try(cmd)
	fixture.Must(t, err)
	r.expect(a.saw(realToken) == 0 && strings.Contains(result.Connections[0].Error, "certificate"), result, "no trust in the command's CA")
}

func TestADroppedHandshakeIsNoFailureOnceTheCertificateWasTaken(t *testing.T) {
	r := newRig(t)
	a := r.api()
	drop := `py 'import socket, ssl, sys
hello = ssl.MemoryBIO()
try: ssl.create_default_context().wrap_bio(ssl.MemoryBIO(), hello, server_hostname="api.example.com").do_handshake()
except ssl.SSLWantReadError: s = socket.create_connection(sys.argv[1].split(":")); s.sendall(hello.read()); s.recv(1)' ` + a.host
	taken := "curl -sf " + a.url + "; "
	for script, fails := range map[string]bool{
		taken + drop: false,
		drop:         true,
		taken + "not curl -sf --cacert $OUT/ca.pem " + a.url: true,
	} {
		result := r.works(script)
		r.expect(strings.Contains(fixture.JSON(result.Connections), "pins certificates") == fails, result, fmt.Sprint("a failure: ", fails))
	}
}

func TestRequestsOutsideTheRulesAreDeniedAndCanBeGranted(t *testing.T) {
	withAPIOnEachTier(t, func(r *rig, a *api) {
		r.policy.Network.Requests = []string{"GET " + a.host + "/repos/**"}
		remove, target := "curl -sS --fail-with-body -X DELETE "+a.url+"/repos/a", "DELETE "+a.host+"/repos/a"
		result := r.denied("curl -sf "+a.url+"/repos/@a%2fb && "+remove, "request "+target)
		r.expect(a.saw("/@a%2fb") == 1 && strings.Contains(result.Stdout, "Cordon blocked the request "+target), result, "a 403 that says why")

		refused, questions := r.asking("not "+remove+"; not "+remove, no)
		r.expect(len(questions) == 1 && refused.Restricted && a.saw("DELETE") == 0, refused, "one question, and no request")
		granted, questions := r.asking(remove+"; "+remove, yes)
		r.expect(len(questions) == 1 && granted.ExitCode == 0 && !granted.Restricted && a.saw("DELETE") == 2, granted, "it to go on in place")
		left, _ := r.asking(remove+" -m 1", func(ctx context.Context, _ cordon.Question) cordon.Grant {
			<-ctx.Done()
			return cordon.Grant{}
		})
		r.expect(left.Elevation != nil && a.saw("DELETE") == 2, left, "a denial for a client that gave up")

		r.elevate(result)
		r.works(remove)
		r.denied(remove+"b", "request "+target+"b")
		r.policy.Network.Requests = nil
		r.works(remove + "b") // a grant closes nothing
	})
}

func TestARuleForGETIsNoWayToUpload(t *testing.T) {
	r := newRig(t)
	a := r.api()
	r.policy.Network.Requests = []string{"GET " + a.host + "/**", "POST " + a.host + "/socket"}
	const upgrade = ` --http1.1 -m 5 -H Upgrade:websocket -H Connection:Upgrade -H Sec-WebSocket-Version:13 -H Sec-WebSocket-Key:a `
	socket := `py 'import sys, http.client as h
c = h.HTTPSConnection(sys.argv[1])
c.request("GET", "/socket", headers={"Upgrade": "websocket", "Connection": "Upgrade", "Sec-WebSocket-Key": "a", "Sec-WebSocket-Version": "13"})
assert c.getresponse().status == 101' ` + a.host
	r.works("not curl -sf -X POST" + upgrade + a.url + "/socket")
	for _, version := range []string{"--http1.1", "--http2"} {
		upload := " | curl -sf -X GET -T - " + version + " " + a.url + "/upload"
		r.works("true" + upload)
		r.denied("echo data"+upload, "request GET-WITH-BODY "+a.host+"/upload")
	}
	r.elevate(r.denied("curl -sf -X GET -d data "+a.url+"/upload", "request GET-WITH-BODY "+a.host+"/upload"))
	r.works("echo data | curl -sf -X GET -T - " + a.url + "/upload | grep -x 5")
	r.elevate(r.denied(socket, "request WEBSOCKET "+a.host+"/socket"))
	result := r.works(socket)
	r.expect(a.saw("GET /socket") == 1, result, "only the granted WebSocket")
}

func TestAmbiguousRequestsAreNeverPassedOn(t *testing.T) {
	r := newRig(t)
	a := r.api()
	r.policy.Network.Requests = []string{"* " + a.host + "/ok/**"}
	result := r.run(`py 'import ssl, sys
host, port = sys.argv[1].split(":")
for head in ["GET /ok/control", "GET /ok/../x", "GET /ok/%2e%2e/x", "TRACE /ok", "GET https://other.example.com/ok", "GET /ok|X-HTTP-Method-Override: PUT",
        "POST /ok|Content-Length: 5|Transfer-Encoding: chunked", "POST /ok|Content-Length: 5|Content-Length: 6", "GET /ok|Host: other.example.com"]:
    s = ssl.create_default_context().wrap_socket(socket.create_connection((host, port)), server_hostname=host)
    first, *more = head.split("|")
    s.sendall("\r\n".join([first + " HTTP/1.1", "Host: " + host, *more, "", "0\r\n\r\n" * ("POST" in first)]).encode())
    print(s.recv(99).split()[1].decode(), end=" ")
s = socket.create_connection((host, port)); s.send(b"SSH-2.0-x\r\n"); s.recv(1)' ` + a.host)
	r.expect(result.Stdout == "200 "+strings.Repeat("400 ", 8) && a.saw("HTTP/") == 1 && result.Elevation == nil, result, "only the control to pass")
	r.expect(slices.ContainsFunc(result.Denials, func(d cordon.Denial) bool { return d.Rule == cordon.RuleNotHTTP }), result, "a denial of what is not HTTP")
}

type fixedStore string

func (s fixedStore) Value(context.Context, string) (string, error) { return string(s), nil }

func TestASecretComesFromItsSourceAndNothingThatACommandCouldPlant(t *testing.T) {
	r := newRig(t)
	a := r.api()
	r.Setenv("TOKEN", "")
	r.refused()
	r.Write("$WS/token", "\ufeff"+realToken+"\r\n")
	r.Sh(`mkdir ~/bin; printf '#!/bin/sh\ntest "$*" = "lookup service s username u" && echo ` + realToken + `' >~/bin/secret-tool
		chmod +x ~/bin/secret-tool; cp ~/bin/secret-tool .; cp token $OUT; ln -s $OUT/token link`)
	r.Setenv("PATH", r.Dir+"/bin:"+fixture.Path())
	use := func(secret cordon.Secret) {
		secret.Name, secret.Hosts = "TOKEN", []string{a.host}
		r.policy.Network.Secrets = []cordon.Secret{secret}
	}
	use(cordon.Secret{Command: []string{"cat", r.Out + "/token"}})
	r.refused() // while the command could read that file too
	r.policy.Files.Hide = append(r.policy.Files.Hide, r.Out+"/token")
	for i, secret := range []cordon.Secret{{Keyring: "s/u"}, {Command: []string{"cat", r.Out + "/token"}}, {File: r.Workspace + "/token"}} {
		use(secret)
		result := r.works(get + "get " + a.url)
		r.expect(a.saw("Bearer "+realToken) == i+1, result, "the secret")
	}
	read := r.denied("cat token", "read $WS/token")
	r.expect(read.Elevation == nil, read, "no offer to show the value")
	for _, secret := range []cordon.Secret{
		{File: r.Workspace + "/link"}, {Keyring: "other"}, {Command: []string{"cat", r.Workspace + "/token"}}, {Command: []string{"echo", "a\nbcdefgh"}},
		{Command: []string{r.Workspace + "/secret-tool", "lookup", "service", "s", "username", "u"}},
	} {
		use(secret)
		r.refused()
	}
	cmd := r.command(get + "get " + a.url)
	cmd.Secrets = fixedStore("from-the-store")
	result, err := r.try(cmd)
	fixture.Must(t, err)
	r.expect(a.saw("Bearer from-the-store") == 1, result, "the store's value")
}

func TestADerivedSecretIsFetchedOnlyOnceItsRuleIsGranted(t *testing.T) {
	r := newRig(t)
	a := r.api()
	r.policy.Network.Secrets, r.policy.Network.Hosts, r.policy.Ask = nil, []string{a.host}, true
	rule := "* " + a.host + "/repo/**"
	spec := r.backend.specFor(r.command(get+"TOKEN=stand-in; not get "+a.url+"/no; get "+a.url+"/repo/a"), r.policy)
	spec.Secrets = []secrets.Binding{{Name: "git", StandIn: "stand-in", Hosts: []string{a.host}, Fetch: func(_ context.Context, use secrets.Use) (string, error) {
		if use.Request.Path == "/no" || !use.Require(rule) {
			return "", io.EOF
		}
		return realToken, nil
	}}}
	prepared, err := r.backend.prepare(t.Context(), spec)
	fixture.Must(t, err)
	defer prepared.Close()
	var asked cordon.Grant
	result, err := prepared.(cordon.Holding).RunAsking(t.Context(), func(_ context.Context, q cordon.Question) cordon.Grant {
		asked = q.Grant
		return asked
	})
	fixture.Must(t, err)
	r.expect(slices.Equal(asked.Requests, []string{rule}) && a.saw("HTTP/") == 1 && a.saw(realToken) == 1, result, "one request, after a question")
	r.expect(result.ExitCode == 0 && !strings.Contains(result.Stdout, "FAKEREAL"), result, "no secret")
}
