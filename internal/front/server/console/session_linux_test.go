package console_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"github.com/cordon-run/cordon/internal/testing/servertest"
)

const storedSession = `JSON.parse(sessionStorage["cordon.session"]).session`

func TestSignInKeepsOnlyASessionAndSignOutEndsIt(t *testing.T) {
	s := newSite(t)
	s.enter(s.approver + "x")
	s.sees("#why", "unknown, expired or revoked")
	s.awaitInLog("status of 401")
	s.enter("nö token")
	s.sees("#why", "not a token")
	s.check(`sessionStorage.length === 0`)

	s.signIn(s.approver).sees("main", "Nothing is waiting")
	s.check(js(`!(JSON.stringify(sessionStorage) + location.href + document.body.outerHTML).includes(%s)`, s.approver))
	s.check(`document.cookie === "" && localStorage.length === 0`)
	s.do(chromedp.Reload())
	s.sees("main", "Nothing is waiting")

	session := "Session " + s.eval(storedSession)
	status, _ := s.send(session, "GET", "me", nil)
	equal(t, "before the sign-out", status, http.StatusOK)
	s.click(".signout")
	s.sees("#why", "signed out")
	s.check(`sessionStorage.length === 0`)
	status, _ = s.send(session, "GET", "me", nil)
	equal(t, "after it", status, http.StatusUnauthorized)
}

func TestALostSessionOrServerIsSaid(t *testing.T) {
	s := newSite(t)
	s.expectInLog("status of 401", "net::ERR_")
	admin := s.server.Token("acme", "admin")
	revoke := func(token string) {
		api[any](s, admin, "DELETE", "tokens/"+api[struct{ ID string }](s, token, "GET", "me", nil).ID, nil)
	}
	s.signIn(s.approver)
	revoke(s.approver)
	s.sees("#why", "revoked")

	// The server answers for an expired session as for a revoked one, and the page tells them apart by the time.
	s.signIn(s.agent)
	s.eval(`import("./assets/session.js").then(m => m.session.expires = "2020-01-01T00:00:00Z")`)
	revoke(s.agent)
	s.sees("#why", "has expired")

	s.signIn(admin).check("!" + has("#offline p"))
	s.server.Stop()
	s.sees("#offline", "cannot be reached")
	s.visit("#/grants")
	s.sees("main", "could not be loaded", "Try again")
}

func TestAnAgentSeesHistoryAndCannotApprove(t *testing.T) {
	s := newSite(t)
	request := s.ask("echo x > .envrc")
	s.signIn(s.agent).sees(".runs", "echo x > .envrc")
	s.visit("#/approvals")
	s.sees("main", "An agent token cannot approve")
	s.check("!" + has(".approve"))
	status, _ := s.send("Session "+s.eval(storedSession), "POST", "approvals/"+request.ID+"/approve", nil)
	equal(t, "an approval with its session", status, http.StatusForbidden)

	s.click(".signout")
	s.signIn(s.approver).await(has(".approve"))
}

func TestAnotherOriginCanNeitherApproveNorFrame(t *testing.T) {
	blank := http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		_, _ = io.WriteString(w, "<!doctype html><body>another site")
	})
	other, willing := httptest.NewServer(blank), httptest.NewServer(blank)
	t.Cleanup(other.Close)
	t.Cleanup(willing.Close)
	s := newSite(t)
	s.signIn(s.approver)
	session, request := s.eval(storedSession), s.ask("echo x > .envrc")
	route := s.server.URL + "/v1/approvals/" + request.ID + "/approve"
	withSession := js(`fetch(%s, {method: "POST", headers: {Authorization: %s}}).then(r => r.status, () => "blocked")`, route, "Session "+session)

	s.do(chromedp.Navigate(other.URL))
	s.expectInLog("CORS policy", "net::ERR_", "status of 401", "status of 403")
	s.check(`sessionStorage.length === 0 && document.cookie === ""`)
	s.eval(js(`fetch(%s, {method: "POST", mode: "no-cors", credentials: "include"}).catch(() => {})`, route))
	equal(t, "even with the session's secret", s.eval(withSession), "blocked")
	equal(t, "requests that still wait", len(s.waiting()), 1)

	// A frame's load event fires either way, so the browser's log tells which one it refused.
	const frame = `new Promise(onload => document.body.append(Object.assign(document.createElement("iframe"), {src: %s, onload})))`
	s.eval(js(frame, willing.URL))
	s.mu.Lock()
	equal(t, "a willing page is refused", strings.Contains(strings.Join(s.logged, ""), "frame-ancestors"), false)
	s.mu.Unlock()
	s.eval(js(frame, s.server.URL))
	s.awaitInLog("frame-ancestors 'none'")

	s.do(chromedp.Navigate(s.server.URL))
	equal(t, "the same call from the console's origin", s.eval(withSession), "200")
}

// Chromium takes any name under localhost for the loopback.
func TestOnlyAKnownHostGetsTheConsoleAndOnlyItsFiles(t *testing.T) {
	s := newSite(t, func(settings *servertest.Settings) { settings.Web.Hosts = []string{"known.localhost"} })
	s.expectInLog("status of 421", "sandboxed", "Content Security Policy")
	response, err := chromedp.RunResponse(s.ctx, chromedp.Navigate(strings.Replace(s.server.URL, "127.0.0.1", "wrong.localhost", 1)))
	if err != nil || response.Status != http.StatusMisdirectedRequest {
		t.Fatalf("a wrong host: %+v, %v", response, err)
	}
	s.do(chromedp.Navigate(strings.Replace(s.server.URL, "127.0.0.1", "known.localhost", 1)))
	s.signIn(s.approver)

	s.expectInLog("status of 404")
	for name, want := range map[string]string{"assets/main.js": "200", "assets/none.js": "404", "assets/..%2fconsole.go": "404"} {
		equal(t, name, s.eval(js(`fetch(%s).then(r => r.status)`, name)), want)
	}
}
