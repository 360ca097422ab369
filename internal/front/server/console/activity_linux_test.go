package console_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func TestARunsPageKeepsUpWithItsBackgroundProcesses(t *testing.T) {
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	host := strings.TrimPrefix(web.URL, "http://")
	s := newSite(t, func(settings *servertest.Settings) {
		settings.Service.Config = servertest.Config(t, settings.Home, fmt.Sprintf("[network]\nhosts = [%q]", host))
	})
	api[object](s, s.agent, "POST", "sandboxes", object{"name": "dev"})
	later := "until test -e go; do sleep .02; done; echo x >.envrc; curl -s " + web.URL + "/page; sleep 600"
	id := s.run(object{"command": "(" + later + ") >/dev/null 2>&1 &", "sandbox": "dev"})
	s.signIn(s.approver).visit("#/runs/" + id)
	s.sees("main", "Exit 0", "Processes that went on")
	s.run(object{"command": "touch go", "sandbox": "dev"})
	s.sees(".panel", "Denials of its background processes", "default/.envrc", "Connections of its background processes")
	s.sees(".panel .note", "1 time")
	s.fits("background")
	s.check(`import("./assets/record.js").then(m => m.effects({hints: ["put back"]}).some(p => p?.textContent?.includes("put back")))`)
}

func TestAStandingGrantReleasesTheSameRequestOnAnotherCard(t *testing.T) {
	s := newSite(t)
	first, second := s.ask("echo 1 > .envrc"), s.ask("echo 2 > .envrc && echo went on")
	s.signIn(s.approver).choose(card(first.Run)+"select", "Workspace, 15")
	s.click(card(first.Run) + ".approve")
	s.sees(card(first.Run)+".outcome.good", "for the workspace until")
	s.sees(card(second.Run)+".outcome.good", "standing grant")
	s.check(`!document.querySelector(".settled").innerText.includes("waits")`)
	s.fits("released")
	equal(t, "the output", s.ended(second.Run).Stdout, "went on\n")
	s.visit("#/runs/" + second.Run)
	s.sees(".panel", "standing grant")
	s.fits("released-run")
}
