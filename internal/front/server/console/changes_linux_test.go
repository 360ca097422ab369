package console_test

import (
	"net/http"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func TestARunAndASpanAreUndoneAndRedone(t *testing.T) {
	s := newSite(t)
	s.run(object{"command": "echo 0 > a; echo 0 > b"})
	first := s.run(object{"command": "echo 1 > a; rm b; echo 1 > c"})
	s.signIn(s.approver).visit("#/runs")
	s.sees(".files", "+1 ~1 −1")
	s.visit("#/runs/" + first)
	s.sees(".summary", "1 added, 1 changed, 1 deleted")
	s.click(".undo")
	s.sees(".standing", "Undone")
	equal(t, "undone", s.file("a")+s.file("b")+s.file("c"), "0\n0\n")
	s.click(".apply")
	s.sees(".summary", "In the workspace")

	s.run(object{"command": "echo 2 > a"})
	s.click(".since")
	s.sees(".patch", "-0\n+2")
	s.click(".undo")
	s.sees(".summary", "Undone")
	equal(t, "both undone", s.file("a")+s.file("b")+s.file("c"), "0\n0\n")
	s.click(".apply")
	s.sees(".summary", "In the workspace")

	status := s.meanwhile("undo", object{"since": first})
	s.visit("#/approvals")
	s.sees(".request", "Changes are to be undone", "-0\n+2")
	equal(t, "before the answer", s.file("a"), "2\n")
	s.click(".approve")
	equal(t, "the agent's call", <-status, http.StatusOK)
	s.sees(".outcome.good", "The changes were undone")
}

func TestARunThatWasNotSavedWholeSaysSo(t *testing.T) {
	s := newSite(t, func(settings *servertest.Settings) { settings.Service.Config.UndoLimits.MaxSize = 1 << 10 })
	s.run(object{"command": "seq 100000 > big"})
	id := s.run(object{"command": "echo less > big"})
	s.signIn(s.approver).visit("#/runs/" + id)
	s.sees(".standing", "Not saved")
	s.sees(".unsaved", "cannot be undone")
	s.check("!" + has(".undo"+ready))
}

func TestPagesKeepUpAndADialogEndsWithItsPage(t *testing.T) {
	s := newSite(t)
	s.signIn(s.approver).visit("#/runs")
	other := s.run(object{"command": "echo other > b.txt", "preview": true})
	id := s.run(object{"command": "echo new > a.txt", "preview": true})
	s.sees(".runs", "echo new")

	s.visit("#/runs/" + other)
	s.visit("#/runs/" + id)
	s.sees(".summary", "Not applied")
	api[any](s, s.approver, "POST", "runs/"+id+"/apply", nil)
	s.sees(".summary", "Applied")
	s.click(".discard")
	s.sees("dialog", id)
	s.eval(`history.back()`)
	s.await("!" + has("dialog"))
	s.sees("h1", other)
	equal(t, "previews that are kept", len(api[[]any](s, s.agent, "GET", "previews", nil)), 2)

	s.visit("#/grants")
	request := s.ask("echo x > .envrc")
	api[any](s, s.approver, "POST", "approvals/"+request.ID+"/approve", object{"for_seconds": 60})
	s.click(".revoke")
	s.sees("dialog", request.ID, "default/.envrc")
	api[any](s, s.approver, "DELETE", "grants/"+request.ID, nil)
	s.sees(".grant", "No longer in force")
}
