package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
	"github.com/cordon-run/cordon/runner"
)

type grants struct {
	Standing []runner.StandingGrant
	Skills   []runner.SkillGrant
}

func (s *site) grants() grants {
	s.t.Helper()
	return api[grants](s, s.agent, "GET", "grants", nil)
}

func TestARequestAppearsAndIsApprovedByKeyboard(t *testing.T) {
	s := newSite(t)
	s.signIn(s.approver).do(chromedp.Reload())
	s.sees("main", "Nothing is waiting")
	request := s.ask("echo x > .envrc && echo went on")
	s.sees(".request", "echo x > .envrc && echo went on", "STAGE=test", " left")
	s.sees(".asked", "WRITE", "default/.envrc", "protected")
	s.sees("#announcer", "1 new request")
	s.check(`document.title.startsWith("(1) ")`)
	equal(t, "the file before the answer", s.file(".envrc"), "")

	s.press(kb.Tab)
	s.check(focused(".skip"))
	s.press(kb.Enter)
	s.check(focused("h1"))
	s.tabTo(".approve")
	s.press(kb.Enter)
	s.sees(".outcome", "Approved by approver token", ", once")
	s.check(focused(".outcome"))
	equal(t, "the output", s.ended(request.Run).Stdout, "went on\n")
	equal(t, "grants that stand", len(s.grants().Standing), 0)
	s.await(`document.title === "Approvals · Cordon"`)
}

func TestAChangingListMovesNoButtonAndADenialHolds(t *testing.T) {
	s := newSite(t)
	first, second := s.ask("echo 1 > .envrc"), s.ask("echo 2 > .envrc || echo stopped")
	deny := card(second.Run) + ".deny"
	s.signIn(s.approver).tabTo(deny)
	place := `JSON.stringify(` + has(deny) + `.getBoundingClientRect())`
	before := s.eval(place)

	api[any](s, s.approver, "POST", "approvals/"+first.ID+"/deny", nil)
	third := s.ask("echo 3 > .envrc")
	s.sees(card(first.Run), "Denied by approver token")
	s.await(has(card(third.Run)))
	equal(t, "the button's place", s.eval(place), before)
	s.check(focused(deny))

	s.press(kb.Enter)
	s.sees(card(second.Run), "Denied by")
	equal(t, "the output", s.ended(second.Run).Stdout, "stopped\n")
	equal(t, "the file", s.file(".envrc"), "")
	equal(t, "requests that still wait", len(s.waiting()), 1)
	s.click(".heading button")
	s.check(counts(".request", 1))
}

func TestWhatIsFoldedCannotBeApproved(t *testing.T) {
	s := newSite(t)
	request := s.ask("echo x > .envrc" + strings.Repeat("\n", 100) + "echo the end")
	s.signIn(s.approver).click(".approve")
	s.sees("#toast", "folded")
	equal(t, "requests that still wait", len(s.waiting()), 1)
	s.click(".command .more")
	s.sees(".command", "echo the end")
	s.click(".approve")
	equal(t, "the output", s.ended(request.Run).Stdout, "the end\n")
}

func TestAKeptGrantAndASkillsAreRevoked(t *testing.T) {
	s := newSite(t)
	s.grantSkill()
	request := s.ask("echo x > .envrc")
	s.signIn(s.approver).choose(".request select", "Workspace, 15")
	s.click(".approve")
	s.ended(request.Run)
	again := object{"command": "echo y > .envrc && echo wrote"}
	equal(t, "with the grant", s.ended(s.run(again)).Stdout, "wrote\n")

	s.visit("#/grants")
	s.sees(".grant", "default/.envrc", "protected", "release-notes")
	s.click(".panel:first-child .revoke")
	s.press(kb.Escape)
	s.await("!" + has("dialog") + "&&" + focused(".revoke"))
	equal(t, "grants after a change of mind", len(s.grants().Standing), 1)
	for _, panel := range []string{".panel:first-child", ".panel:last-child"} {
		s.click(panel + " .revoke")
		s.click("dialog .danger")
		s.sees(panel, "Revoked")
	}
	equal(t, "grants left", fixture.JSON(s.grants()), `{"Standing":[],"Skills":[]}`)
	again = object{"command": "echo z > .envrc && echo wrote"}
	equal(t, "without the grant", s.ended(s.run(again)).Stdout, "")
}

func TestOnlyTheExactGrantIsGiven(t *testing.T) {
	s := newSite(t, func(settings *servertest.Settings) {
		settings.Service.Config = servertest.Config(t, settings.Home, settings.Home.Expand("[ceiling]\nwrite = [\"$OUT\"]\nread = [\"$OUT\"]\n[files]\nread = [\"$OUT\"]"))
	})
	name := s.server.Home.Out + "/new.txt"
	request := s.ask("echo x > " + name)
	if request.Exact.Empty() {
		t.Fatalf("no smaller grant: %s", fixture.JSON(request))
	}
	s.signIn(s.approver).sees(".asked", name, "outside the workspace")
	s.choose(".request select", "Workspace, 15")
	s.click(".exact")
	s.sees(".outcome", "exact grant")
	equal(t, "the grant", fixture.JSON(s.grants().Standing[0].Grant), fixture.JSON(request.Exact))
}

func TestAPrivateAddressIsMarked(t *testing.T) {
	service := httptest.NewServer(http.NotFoundHandler())
	defer service.Close()
	address := service.Listener.Addr().String()
	s := newSite(t, func(settings *servertest.Settings) {
		settings.Service.Config = servertest.Config(t, settings.Home, fmt.Sprintf("[ceiling]\nhosts = [%q]", address))
	})
	id := s.run(object{"command": "curl -s " + service.URL})
	api[any](s, s.agent, "POST", "runs/"+id+"/elevate", object{"async": true, "reason": "It is only a test"})
	s.signIn(s.approver).sees(".asked", "CONNECT", fixture.Port(service.Listener), "private-address")
	s.sees(".request", "It is only a test", "the agent’s own word", "Already changed")
}

func TestAPreviewIsAppliedUndoneAndDiscarded(t *testing.T) {
	s := newSite(t)
	s.run(object{"command": "echo old > a.txt"})
	id := s.run(object{"command": "echo new > a.txt", "preview": true})
	s.signIn(s.approver).visit("#/runs/" + id)
	s.sees(".patch .removed", "-old")
	s.sees(".patch .added", "+new")
	equal(t, "before", s.file("a.txt"), "old\n")
	s.click(".apply")
	s.sees(".summary", "Applied")
	equal(t, "applied", s.file("a.txt"), "new\n")
	s.click(".undo")
	s.sees(".summary", "Not applied")
	equal(t, "undone", s.file("a.txt"), "old\n")

	status := s.meanwhile("runs/"+id+"/apply", nil)
	s.click(`.standing + span a`)
	s.sees(".request .patch", "+new")
	s.click(".approve")
	equal(t, "the agent's call", <-status, http.StatusOK)
	equal(t, "applied for the agent", s.file("a.txt"), "new\n")

	s.visit("#/runs/" + id)
	s.expectInLog("409 (Conflict)")
	s.click(".discard")
	s.click("dialog .danger")
	s.sees(".summary", "No longer kept")
}

func TestAStaleDialogDiscardsNothing(t *testing.T) {
	s := newSite(t)
	s.run(object{"command": "echo old > a.txt"})
	id := s.run(object{"command": "echo new > a.txt", "preview": true})
	s.signIn(s.approver).visit("#/runs/" + id)
	s.sees(".patch .added", "+new")
	s.expectInLog("409 (Conflict)")
	for _, meanwhile := range [][3]string{{"apply", "is now applied", "Applied"}, {"undo", "is now open", "Not applied"}} {
		s.click(".discard")
		api[object](s, s.approver, "POST", "runs/"+id+"/"+meanwhile[0], nil)
		s.click("dialog .danger")
		s.sees("#toast", meanwhile[1])
		s.sees(".summary", meanwhile[2])
		s.sees(".patch .added", "+new")
	}
	equal(t, "undone", s.file("a.txt"), "old\n")
}
