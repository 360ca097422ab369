package server_test

import (
	"io"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func TestFilesGoInAndOut(t *testing.T) {
	agent, admin := team(t)
	agent.get("/v1/files").is(200, "#", "0")
	agent.do("PUT /v1/files/bin/say%20it?mode=755", "#!/bin/sh\nprintf '<b>\\0\\377' >out.html").is(200, "path", "bin/say it", "mode", "0755")
	agent.run("'bin/say it'").is(200, "exit_code", "0")
	if a := agent.get("/v1/files/out.html").is(200); a.body != "<b>\x00\xff" || !strings.Contains(a.header.Get("Content-Security-Policy"), "sandbox") {
		t.Errorf("%q with %v", a.body, a.header)
	}
	agent.do("GET /v1/files/out.html", nil, "Range", "bytes=1-1").is(206).says("b")
	agent.get("/v1/files?dir=bin").is(200, "0.path", "bin/say it")
	agent.get("/v1/files/bin").is(409)
	agent.get("/v1/files/out.html/below").is(404)
	for _, route := range []string{"PUT /v1/files/bin", "PUT /v1/files/out.html/below", "DELETE /v1/files/bin", "PUT /v1/files/"} {
		agent.do(route, nil).is(409)
	}
	agent.do("DELETE /v1/files/out.html", nil).is(204)
	agent.get("/v1/files/out.html").is(404)
	agent.do("PUT /v1/files/f?mode=4755", "").is(400)
	admin.get("/v1/audit").says(`"action":"write"`).says(`"action":"remove"`)
}

func TestFilesKeepToThePolicyAndFollowNoLink(t *testing.T) {
	agent, admin := team(t, policy(t, "[files]\nhide = ['secret']"))
	out := agent.Home.Out
	dir := strings.TrimSpace(agent.run("pwd; git init -q; ln -s " + out + " out; ln -s " + out + "/old.txt old; ln -s . here; mkfifo pipe").at("stdout"))
	agent.Home.Write(dir+"/secret", "hidden")
	for path, status := range map[string]int{"out/old.txt": 404, "old": 409, "here/secret": 404, "secret": 403, "pipe": 409, "%2e%2e/x": 400, "%2fetc/passwd": 400, "a%00": 400, ".git/HEAD": 200} {
		admin.get("/v1/files/" + path).is(status)
	}
	agent.get("/v1/files").is(200).lacks("secret")
	agent.get("/v1/files?dir=out").is(404)
	for path, status := range map[string]int{"out/new": 409, "here/.envrc": 409, ".envrc": 403, ".VSCode/tasks.json": 403, ".git/hooks/pre-commit": 403, "secret": 403, "pipe": 409, "old": 200} {
		agent.do("PUT /v1/files/"+path, "x").is(status)
	}
	agent.do("PUT /v1/files/.git/config", "[core]\nfsmonitor = evil").is(403)
	admin.do("PUT /v1/files/.envrc", "x").is(200)
	agent.do("DELETE /v1/files/.envrc", nil).is(403)
	if old, _ := os.ReadFile(out + "/old.txt"); string(old) == "x" {
		t.Error("a link was followed")
	}
}

func TestAFileOverTheLimitLeavesNothing(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) { s.Service.Limits.File = 10 })
	agent.do("PUT /v1/files/f", "0123456789").is(200)
	agent.do("PUT /v1/files/f", "0123456789a").is(413)
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodPut, agent.URL+"/v1/files/f", io.MultiReader(strings.NewReader("of unknown length")))
	request.Header.Set("Authorization", agent.authorization)
	response, err := agent.web.Do(request)
	fixture.Must(t, err)
	if _ = response.Body.Close(); response.StatusCode != 413 {
		t.Error(response.Status)
	}
	agent.get("/v1/files").is(200, "#", "1", "0.size", "10")
}

func TestANewWorkspaceInheritsNothingOfADeletedOne(t *testing.T) {
	agent, admin := team(t, func(s *servertest.Settings) { s.Service.Limits.Workspaces = 2 })
	outcome := agent.later("POST /v1/runs", with("touch .envrc f /tmp/f; mkdir closed; chmod 0 closed", "ask", true, "workspace", "a"))
	request := admin.request().at("id")
	agent.do("DELETE /v1/workspaces/a", nil).is(409)
	admin.do("POST /v1/approvals/"+request+"/approve", object{"for_seconds": 600}).is(200)
	outcome().is(200)
	agent.run("rm f", "workspace", "a", "preview", true).is(200)
	agent.run("true", "workspace", "b").is(200)
	agent.run("true", "workspace", "c").is(429)
	agent.get("/v1/workspaces").is(200, "#", "2")
	agent.do("DELETE /v1/workspaces/a", nil).is(204)
	agent.do("DELETE /v1/workspaces/a", nil).is(404)
	agent.get("/v1/files?workspace=a").is(404)
	agent.get("/v1/previews").is(200, "#", "0")
	agent.run("ls -A; ls /tmp/f; touch .envrc", "workspace", "a").is(200, "stdout", "", "exit_code", "1")
}

func TestALastingSandboxKeepsItsProcessesUntilTheDrain(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) {
		s.Service.Limits.Sandboxes = 2
		s.Service.Images = map[string]*config.Config{"reader": servertest.Config(t, s.Home, "mode = 'read-only'")}
	})
	agent.do("POST /v1/sandboxes", object{"name": "dev", "workspace": "w"}).is(201, "workspace", "w")
	agent.do("POST /v1/sandboxes", object{"name": "dev"}).is(409)
	agent.do("POST /v1/sandboxes", object{"name": "../x"}).is(400)
	agent.do("POST /v1/sandboxes", object{"name": "x", "image": "ubuntu"}).is(400).says("reader")
	agent.do("POST /v1/sandboxes", object{"name": "ro", "image": "reader"}).is(201)
	agent.do("POST /v1/sandboxes", object{"name": "third"}).is(429)
	agent.run("touch f", "sandbox", "ro").is(200, "denials.0.rule", "read-only")

	background := "/v1/runs/" + agent.run("(until test -e /tmp/go; do sleep .01; done; echo later; sleep 600) &", "sandbox", "dev").is(200, "left", "running").at("id") + "/background"
	agent.run("touch f /tmp/go", "sandbox", "dev").is(200, "changed.0", "f")
	agent.await(background, "output", "later\n")
	agent.do("DELETE /v1/workspaces/w", nil).is(409)
	agent.do("DELETE "+background, nil).is(200, "running", "false")
	agent.do("DELETE /v1/sandboxes/ro", nil).is(204)
	agent.get("/v1/sandboxes").is(200, "#", "1")

	agent.Stop()
	as(t, servertest.StartIn(t, agent.Home), "acme", "agent").get("/v1/sandboxes").is(200, "#", "0")
}
