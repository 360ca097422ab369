package server_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/front/server"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func TestEveryRouteNeedsItsRole(t *testing.T) {
	agent, admin := team(t)
	approver, stranger := as(t, agent.Server, "acme", "approver"), agent
	for _, o := range operations {
		route := o.method + " " + regexp.MustCompile(`\{\w+}`).ReplaceAllString(o.path, "nothing")
		for _, stranger.authorization = range []string{"", "Bearer", "Bearer cordon_wrong", "Session" + agent.authorization[6:], "Basic" + agent.authorization[6:]} {
			if open := slices.Contains([]string{"/healthz", "/readyz", "/openapi.json"}, o.path); open != (stranger.do(route, nil).status != 401) {
				t.Errorf("%s with %q", route, stranger.authorization)
			}
		}
		for role, c := range map[string]client{"agent": agent, "approver": approver, "admin": admin} {
			barred := o.Role == "admin" && role != "admin" || o.Role == "approver" && role == "agent"
			if a := c.do(route, nil); barred != (a.status == 403) || a.status == 401 || a.status >= 500 {
				t.Errorf("%s as %s: %d %s", route, role, a.status, a.body)
			}
		}
		grants := o.method != "GET" && regexp.MustCompile("approv|grant|tokens|audit").MatchString(o.path)
		if grants && o.Role == "agent" {
			t.Errorf("an agent can use %s", route)
		}
	}
	stranger.get("/v1/nothing").is(401)
}

func TestTokensAndSessionsEnd(t *testing.T) {
	_, admin := team(t)
	admin.do("POST /v1/tokens", object{"role": "root"}).is(400)
	made := admin.do("POST /v1/tokens", object{"role": "Admin", "name": "dana", "for_seconds": 1e9}).is(201, "expires", admin.get("/v1/me").at("expires"))
	dana, browser := admin, admin
	dana.authorization = "bearer " + made.at("token")
	dana.get("/v1/me").is(200, "name", "dana", "tenant", "acme")
	admin.get("/v1/tokens").is(200, "#", "3").lacks(made.at("token"))
	admin.get("/v1/audit").lacks(made.at("token"))

	browser.authorization = "Session " + dana.do("POST /v1/session", nil).is(201).at("session")
	browser.get("/v1/me").is(200, "name", "dana")
	browser.do("POST /v1/session", nil).is(403)
	browser.do("POST /v1/tokens", object{"role": "agent"}).is(403)
	browser.do("DELETE /v1/session", nil).is(204)
	browser.get("/v1/me").is(401)

	browser.authorization = "Session " + dana.do("POST /v1/session", nil).at("session")
	as(t, admin.Server, "other", "admin").do("DELETE /v1/tokens/"+made.at("id"), nil).is(404)
	dana.get("/v1/me").is(200)
	admin.do("DELETE /v1/tokens/"+made.at("id"), nil).is(204)
	dana.get("/v1/me").is(401)
	browser.get("/v1/me").is(401)

	dana.authorization = "Bearer " + admin.do("POST /v1/tokens", object{"role": "agent", "for_seconds": 0.2}).is(201).at("token")
	fixture.Await(t, "the token expires", func() bool { return dana.get("/v1/me").status == 401 })
}

func TestOtherSitesAreRefused(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) { s.Web.Hosts = []string{"cordon.example"} })
	for host, status := range map[string]int{"rebound.example": 421, "localhost.rebound.example:80": 421, "Cordon.Example:443": 200, "localhost": 200, "[::1]:1": 200} {
		agent.do("GET /v1/me", nil, "Host", host).is(status)
	}
	agent.do("GET /healthz", nil, "Host", "a-probe").is(200)
	agent.do("POST /v1/runs", with("true"), "Origin", "http://127.0.0.1:1").is(403)
	agent.do("POST /v1/runs", with("true"), "Sec-Fetch-Site", "same-site").is(403)
	if a := agent.do("POST /v1/runs", with("true"), "Origin", agent.URL).is(200); a.header.Get("Access-Control-Allow-Origin")+a.header.Get("Set-Cookie") != "" {
		t.Errorf("headers: %v", a.header)
	}
}

func TestBeyondTheLoopbackTakesTLS(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0", "name.example:0"} {
		if _, err := server.Listen(t.Context(), address, false); err == nil || !strings.Contains(err.Error(), "--plaintext") {
			t.Errorf("%s: %v", address, err)
		}
	}
	lender := httptest.NewTLSServer(nil)
	lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	fixture.Must(t, err)
	agent, _ := team(t, func(s *servertest.Settings) {
		file := s.Home.Out + "/both.pem"
		if _, err := server.LoadTLS(file, file); err == nil {
			t.Error("a missing certificate is taken")
		}
		s.Home.Write(file, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: lender.Certificate().Raw}))+string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})))
		s.Web.TLS, err = server.LoadTLS(file, file)
		fixture.Must(t, err)
		s.Home.Write(file, "half of a renewal")
	})
	roots := x509.NewCertPool()
	roots.AddCert(lender.Certificate())
	agent.web = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}}
	defer agent.web.CloseIdleConnections()
	agent.do("POST /v1/runs", with("echo ok"), "Host", "example.com").is(200, "stdout", "ok\n")
	agent.do("GET /v1/me", nil, "Host", "other.example").is(421)
}

func TestARunSeesNothingOfTheServer(t *testing.T) {
	t.Setenv("GOFLAGS", "of the server")
	t.Setenv("PASSED", "on purpose")
	agent, admin := team(t, policy(t, "[env]\npass = ['PASSED']\n[files]\nread = ['$WS']"), func(s *servertest.Settings) { s.Service.Secrets = []string{"/etc/group"} })
	home := agent.Home
	agent.run("env").says("PASSED=on purpose").lacks("of the server")
	agent.run("cat /etc/passwd "+home.Workspace+"/a.txt").is(200, "exit_code", "0")
	agent.run("git status").is(200, "restricted", "false")
	for _, command := range []string{"cat $OUT/old.txt", "ls $HOME", "cat /etc/group", "cat " + home.State + "/cordon.db", "ls ../../state", "touch $OUT/new"} {
		id := agent.run(home.Expand(command)).is(200, "stdout", "", "elevation", "").lacks(`"exit_code":0`).at("id")
		admin.do("POST /v1/runs/"+id+"/elevate", nil).is(403, "error.gate", "grant")
	}
	// The server's own port stands for its database's.
	agent.run("echo >/dev/tcp/127.0.0.1/"+agent.URL[strings.LastIndex(agent.URL, ":")+1:]).is(200, "denials.0.op", "connect", "elevation", "")
}

func TestTenantsAreApart(t *testing.T) {
	agent, admin := team(t)
	other := as(t, agent.Server, "other", "admin")
	ours := agent.run("echo ours | tee f /tmp/f >/dev/null; pwd")
	dir, id := strings.TrimSpace(ours.at("stdout")), ours.at("id")
	preview := agent.run("rm f", "preview", true).at("id")
	agent.do("POST /v1/sandboxes", object{"name": "dev"}).is(201)
	waiting := agent.run("touch .envrc", "ask", true, "async", true).at("id")
	request := admin.request().at("id")

	other.run("cat f /tmp/f "+dir+"/f; ls "+dir+"/../../..").is(200, "stdout", "")
	agent.run("cat f /tmp/f").is(200, "stdout", "ours\nours\n")
	for _, route := range []string{
		"GET /v1/files/f", "GET /v1/runs/" + id, "GET /v1/runs/" + waiting + "/output", "POST /v1/runs/" + waiting + "/cancel", "POST /v1/runs/" + id + "/elevate",
		"GET /v1/runs/" + preview + "/diff", "POST /v1/runs/" + preview + "/apply", "POST /v1/approvals/" + request + "/approve", "DELETE /v1/sandboxes/dev",
	} {
		other.do(route, nil).is(404)
	}
	other.run("true", "sandbox", "dev").is(404)
	admin.do("POST /v1/approvals/"+request+"/approve", object{"for_seconds": 600}).is(200)
	for path, length := range map[string]string{"approvals": "#", "previews": "#", "sandboxes": "#", "grants": "standing.#"} {
		other.get("/v1/"+path).is(200, length, "0")
	}
	other.run("touch .envrc").is(200, "restricted", "true")
	other.get("/v1/runs").is(200, "#", "2")
	other.get("/v1/audit").is(200).lacks(id).lacks(`"tenant":"acme"`)
}
