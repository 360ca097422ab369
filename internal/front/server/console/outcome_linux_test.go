package console_test

import (
	"net/http"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/servertest"
)

// network stands between the page and the server. The script has the call as real, and its options as o.
func (s *site) network(script string) {
	s.t.Helper()
	s.eval(`(window.plain ??= fetch, window.fetch = (url, o) => { const real = () => plain(url, o); return ` + script + ` })`)
}

func TestACardSaysWhoAnsweredWhileTheTabWasOffline(t *testing.T) {
	s := newSite(t)
	dana := api[struct{ Token string }](s, s.server.Token("acme", "admin"), "POST", "tokens", object{"role": "approver", "name": "dana"}).Token
	request := s.ask("echo x > .envrc; exit 3")
	s.signIn(s.approver).await(has(".approve" + ready))
	s.network(`Promise.reject(new Error("offline"))`)
	s.sees("#offline", "cannot be reached")
	api[any](s, dana, "POST", "approvals/"+request.ID+"/approve", object{"for_seconds": 3600})
	s.ended(request.Run)
	s.check("!" + has(".settled"))
	s.network(`real()`)
	s.sees(".outcome.warn", "Approved by dana", "for the workspace until", "Exit 3")

	s.visit("#/runs")
	s.visit("#/approvals")
	s.sees(".earlier .outcome", "Approved by dana")
	s.sees(".idle", "Nothing is waiting")
}

func TestACardSaysThatNobodyAnswered(t *testing.T) {
	s := newSite(t, func(settings *servertest.Settings) { settings.Service.Config.ApprovalTimeout = time.Millisecond })
	s.signIn(s.approver)
	id := s.run(object{"command": "echo x > .envrc", "ask": true})
	answer := api[struct{ Approvals []struct{ Request string } }](s, s.agent, "GET", "runs/"+id, nil).Approvals[0]
	// The page gets the list as it was while the request waited, so that the test needs no timing.
	request := object{"id": answer.Request, "run": id, "kind": "continue", "workspace": "default", "expires": time.Now()}
	s.network(js(`url === "v1/approvals" ? Promise.resolve(Response.json([%s])) : real()`, request))
	s.await(has(".request"))
	s.network(`real()`)
	s.sees(".outcome", "Not approved: no answer came within 1ms", "Exit 1")
}

func TestAStalledAnswerCanBeSentAgainAndALostReplyIsLookedUp(t *testing.T) {
	s := newSite(t)
	request := s.ask("echo x > .envrc")
	s.signIn(s.approver)
	s.eval(`(window.timeout = AbortSignal.timeout, AbortSignal.timeout = ms => timeout.call(AbortSignal, ms === 8000 ? 200 : ms))`)
	s.network(`o.method === "POST" ? new Promise((_, fail) => o.signal.onabort = fail) : real()`)
	s.click(".approve")
	s.sees("#toast", "did not confirm")
	equal(t, "requests that still wait", len(s.waiting()), 1)

	s.eval(`AbortSignal.timeout = timeout`)
	s.network(`real().then(answer => o.method === "POST" ? Promise.reject(new Error("lost")) : answer)`)
	s.click(".approve")
	s.sees(".outcome.good", "Approved by approver token", ", once", request.Run, "Exit 0")
}

func TestAnApprovedApplyThatFailsIsNotGreen(t *testing.T) {
	s := newSite(t)
	s.run(object{"command": "echo old > a.txt"})
	status := s.meanwhile("runs/"+s.run(object{"command": "echo new > a.txt", "preview": true})+"/apply", nil)
	s.signIn(s.approver).await(has(".approve"))
	s.run(object{"command": "echo mine > a.txt"})
	s.click(".approve")
	equal(t, "the agent's call", <-status, http.StatusConflict)
	s.sees(".outcome.bad", "Approved by", "It was not applied", "a.txt")
}

func TestABlockedRunSaysWhyAndIsRunAgain(t *testing.T) {
	s := newSite(t)
	id := s.run(object{"command": "echo once >> log; echo x > .envrc"})
	s.signIn(s.approver).visit("#/runs/" + id)
	s.sees(".blocked", "may run or trust", "What it needs", "default/.envrc")
	s.click(".elevate")
	s.sees(".request", "asks to run again", "undone first")
	s.click(".approve")
	s.sees(".outcome.good", "Repeated as", "Exit 0")
	equal(t, "the log", s.file("log"), "once\n")
	s.visit("#/runs/" + id)
	s.sees(".next", "It was run again")

	s.visit("#/runs/" + s.run(object{"command": "echo x > /usr/x"}))
	s.sees(".blocked", "only in its workspace", "No approval can allow this")
}
