package console_test

import (
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
	"github.com/cordon-run/cordon/runner"
)

type object = map[string]any

// A site is a real server, with one tenant's tokens and a tab on its console.
type site struct {
	*tab
	server          *servertest.Server
	agent, approver string
}

func newSite(t *testing.T, adjust ...func(*servertest.Settings)) *site {
	t.Helper()
	server := servertest.Start(t, adjust...)
	s := &site{tab: newTab(t), server: server, agent: server.Token("acme", "agent"), approver: server.Token("acme", "approver")}
	s.do(chromedp.Navigate(server.URL))
	return s
}

// restart leaves only what is on record.
func (s *site) restart() {
	s.t.Helper()
	s.leave()
	s.server.Stop()
	s.server = servertest.StartIn(s.t, s.server.Home)
	s.t.Cleanup(s.leave)
	s.do(chromedp.Navigate(s.server.URL))
}

func (s *site) enter(token string) {
	s.t.Helper()
	s.await(focused("#token"))
	s.eval(js(`document.execCommand("insertText", false, %s)`, token)) // as a paste does
	s.press(kb.Enter)
}

func (s *site) signIn(token string) *site {
	s.t.Helper()
	s.enter(token)
	s.await(has(".frame") + "&& !" + has(".loading"))
	return s
}

func (s *site) send(authorization, method, route string, body any) (status int, answer []byte) {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), method, s.server.URL+"/v1/"+route, strings.NewReader(fixture.JSON(body)))
	fixture.Must(s.t, err)
	request.Header.Set("Authorization", authorization)
	response, err := http.DefaultClient.Do(request)
	fixture.Must(s.t, err)
	defer response.Body.Close()
	answer, err = io.ReadAll(response.Body)
	fixture.Must(s.t, err)
	return response.StatusCode, answer
}

// api makes a call that must succeed.
func api[T any](s *site, token, method, route string, body any) (out T) {
	s.t.Helper()
	status, answer := s.send("Bearer "+token, method, route, body)
	if status >= 300 {
		s.t.Fatalf("%s %s: %d %s", method, route, status, answer)
	} else if len(answer) > 0 {
		fixture.Must(s.t, json.Unmarshal(answer, &out))
	}
	return out
}

type run struct{ ID, Status, Stdout string }

func (s *site) run(request object) string {
	s.t.Helper()
	return api[run](s, s.agent, "POST", "runs", request).ID
}

func (s *site) ended(id string) run {
	s.t.Helper()
	return api[run](s, s.agent, "GET", "runs/"+id+"?wait_seconds=60", nil)
}

func (s *site) waiting() []runner.Request {
	s.t.Helper()
	return api[[]runner.Request](s, s.approver, "GET", "approvals", nil)
}

// ask starts a command that will be blocked, and returns its request.
func (s *site) ask(command string) (request runner.Request) {
	s.t.Helper()
	id := s.run(object{"command": command, "ask": true, "async": true, "env": object{"STAGE": "test"}})
	fixture.Await(s.t, "the request", func() bool {
		for _, request = range s.waiting() {
			if request.Run == id {
				return true
			}
		}
		return false
	})
	return request
}

// meanwhile makes an agent's call that waits for an approver. Its status is zero if it fails.
func (s *site) meanwhile(route string, body any) <-chan int {
	s.t.Helper()
	request, err := http.NewRequestWithContext(s.t.Context(), "POST", s.server.URL+"/v1/"+route, strings.NewReader(fixture.JSON(body)))
	fixture.Must(s.t, err)
	request.Header.Set("Authorization", "Bearer "+s.agent)
	status := make(chan int, 1)
	go func() {
		defer close(status)
		if response, err := http.DefaultClient.Do(request); err == nil {
			status <- response.StatusCode
			response.Body.Close()
		}
	}()
	return status
}

// file returns what a file of the default workspace has, or "" if it is not there.
func (s *site) file(name string) string {
	s.t.Helper()
	if status, content := s.send("Bearer "+s.agent, "GET", "files/"+name, nil); status == http.StatusOK {
		return string(content)
	}
	return ""
}

func (s *site) grantSkill() {
	s.t.Helper()
	api[object](s, s.approver, "PUT", "skills/release-notes", object{"files": []object{
		{"path": "SKILL.md", "text": "---\nname: release-notes\ndescription: Drafts them\n---\nRun draft.sh."},
		{"path": "scripts/draft.sh", "text": "echo drafted"},
	}})
	digest := api[object](s, s.approver, "GET", "skills/release-notes/grant", nil)["digest"]
	api[object](s, s.approver, "POST", "skills/release-notes/grant", object{"digest": digest})
}

func card(run string) string { return `[data-run="` + run + `"] ` }

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
