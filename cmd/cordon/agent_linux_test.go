package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAnAgentHasTheTerminalToItself(t *testing.T) {
	t.Parallel()
	s := newScreen(t)
	s.Home.Write("$HOME/sh.toml", "program = 'sh'\nargs = ['-c']")
	s.enter(`cordon agent ~/sh.toml --ask -- 'trap "stty size" WINCH; echo up; read line; echo x >~/out/f; echo got $line'`)
	s.see("up")
	s.press("\x1a")
	s.see("Stopped", "ready> ")
	s.enter("fg")
	s.enter("again")
	s.Sh(`PATH="` + os.Getenv("PATH") + `"; ` + helpers + "cordon approve $(request)")
	if before := s.see("got again"); strings.Contains(before, "cordon:") {
		t.Errorf("Cordon has drawn %q", before)
	}
	s.Sh("test -e ~/out/f")
}

// An issuer takes each refresh token once, and repeats all that it is sent.
type issuer struct {
	mu    sync.Mutex
	round int
	heard string
}

func (i *issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.mu.Lock()
	defer i.mu.Unlock()
	body, _ := io.ReadAll(r.Body)
	sent := r.Header.Get("Authorization") + " " + string(body)
	if r.URL.Path != "/token" {
		i.heard += sent + "\n"
		fmt.Fprintln(w, sent)
		return
	}
	if !strings.Contains(sent, fmt.Sprint("refresh_token=FAKErefresh9Zq", i.round)) {
		http.Error(w, "invalid_grant "+sent, http.StatusBadRequest)
		return
	}
	i.round++
	fmt.Fprintf(w, `{"access_token": "FAKEaccess7Yp%d", "refresh_token": "FAKErefresh9Zq%[1]d", "expires_in": 60, `+
		`"other_token": "FAKEother12345", "echo": %q}`, i.round, sent+fmt.Sprint(" FAKEaccess7Yp", i.round))
}

func TestALoginIsRenewedOnlyByItsOwnRequest(t *testing.T) {
	t.Parallel()
	h, tokens := newHome(t), &issuer{}
	server := httptest.NewServer(tokens)
	defer server.Close()
	h.Write("$HOME/.a/login.json", `{"access": "FAKEaccess7Yp0", "refresh": "FAKErefresh9Zq0", "name": "me"}`)
	h.Write("$HOME/a.toml", `program = "bash"
args = ["-ec"]
set.URL = "`+server.URL+`"
[[dir]]
path = "~/.a"
variable = "A"
file = [{ name = "login.json", login = true }]
[[login]]
file = "login.json"
access = "access"
refresh = "refresh"
expires = "expires"
token_url = "`+server.URL+`/token"
hosts = ["`+strings.TrimPrefix(server.URL, "http://")+`"]
`)
	h.Write("$HOME/script", `access=$(jq -r .access $A/login.json) refresh=$(jq -r .refresh $A/login.json)
grant="grant_type=refresh_token&refresh_token=$refresh"
curl -s $URL/elsewhere -d "$grant" -H "Authorization: $refresh"
curl -s $URL/token -d "grant_type=other&refresh_token=$refresh"
curl -sf $URL/token -d "$grant" & curl -sf $URL/token -d "$grant"; wait $!
curl -s $URL/api -H "Authorization: Bearer $access"
echo '{"access": "'$access'"}' >$A/login.json`)
	seen := h.Sh(`PATH="` + os.Getenv("PATH") + `"; cordon agent ~/a.toml -- '. ~/script'; cordon show $(cordon runs --json | jq -r .[0].id)`)
	if strings.Contains(seen, "FAKE") || strings.Count(seen, `"access_token"`) != 2 || !strings.Contains(seen, "invalid_grant") {
		t.Errorf("the agent saw %s", seen)
	}
	tokens.mu.Lock()
	defer tokens.mu.Unlock()
	if strings.Contains(tokens.heard, "FAKErefresh") || !strings.Contains(tokens.heard, "Bearer FAKEaccess7Yp2") {
		t.Errorf("the server was sent %s", tokens.heard)
	}
	stored, err := os.ReadFile(h.Dir + "/.a/login.json")
	fixture.Must(t, err)
	if !strings.HasPrefix(string(stored), `{"access": "FAKEaccess7Yp2", "refresh": "FAKErefresh9Zq2", "name": "me", "expires": 1`) {
		t.Errorf("the login is %s", stored)
	}
}
