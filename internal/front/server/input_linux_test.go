package server_test

import (
	"testing"
)

func TestAPipeInAWorkspaceHoldsNoRequestUp(t *testing.T) {
	agent, admin := team(t)
	agent.run("mkdir d; echo old >d/f").is(200)
	preview := agent.run("echo new >d/f", "preview", true).at("id")
	agent.run("mv d folder; mkfifo d").is(200, "exit_code", "0")
	for route, status := range map[string]int{"GET /v1/files?dir=d": 404, "GET /v1/files/d/f": 404, "DELETE /v1/files/d/f": 404} {
		agent.do(route, nil).is(status)
	}
	for _, route := range []string{"GET /v1/files/d", "PUT /v1/files/d", "PUT /v1/files/d/f", "DELETE /v1/files/d"} {
		agent.do(route, nil).is(409).says("a pipe")
	}
	admin.do("POST /v1/runs/"+preview+"/apply", nil).is(409)
	agent.get("/v1/files/folder/f").is(200).says("old")
}

func TestAFileThatCannotBeChangedSaysWhy(t *testing.T) {
	agent, _ := team(t)
	agent.run("truncate -s 2G huge; touch small").is(200, "exit_code", "0")
	for _, method := range []string{"PUT", "DELETE"} {
		agent.do(method+" /v1/files/huge", nil).is(409).says("over 1GiB")
	}
	agent.do("DELETE /v1/files/small", nil).is(204)
	agent.do("PUT /v1/files/new/", nil).is(400).says("ends with a slash")
	agent.get("/v1/files/new").is(404)
}

func TestWhatWouldBeChangedOrIgnoredIsRefused(t *testing.T) {
	agent, _ := team(t)
	for body, why := range map[string]string{
		`{"command": "echo \ud800"}`: "half of a", `{"command": "echo \uDC00\ud800"}`: "half of a", `{"command": "echo \\\udcff"}`: "half of a",
		`{"command": "a", "async": "yes"}`: `"async cannot be a JSON string`, `{"command": "a", "env": {"A": 1}}`: `"env cannot be`,
		`{"command": "a", "scratch": true, "dir": "sub"}`: "scratch",
	} {
		agent.do("POST /v1/runs", body).is(400).says(why)
	}
	agent.do("POST /v1/runs", `{"command": "echo '\ud83d\uDE00 \\ud800 \ufffd'"}`).is(200, "stdout", "😀 \\ud800 \ufffd\n")
	agent.get("/v1/files?workspace=default&workspace=other").is(400).says("more than once")
}

func TestHintsNameRoutes(t *testing.T) {
	agent, admin := team(t)
	id := agent.run("cat " + agent.Home.Out + "/old.txt").at("id")
	preview := agent.run("touch f", "preview", true).at("id")
	skill := []object{{"path": "SKILL.md", "text": "---\nname: s\ndescription: d\n---\n"}, {"path": "scripts/a.sh"}}
	admin.do("PUT /v1/skills/s", object{"files": skill}).is(200)
	admin.do("PUT /v1/skills/s", object{"files": skill[1:]}).is(400, "error.message", "s cannot be read as a skill: it has no SKILL.md")
	for route, hint := range map[string]string{
		"POST /v1/runs/" + id + "/elevate": "GET /v1/runs/" + id, "POST /v1/runs/" + preview + "/elevate": "GET /v1/runs",
		"POST /v1/runs/" + preview + "/undo": "POST /v1/runs/" + preview + "/discard", "DELETE /v1/sandboxes/none": "POST /v1/sandboxes",
	} {
		admin.do(route, nil).says(hint).lacks("`cordon ")
	}
	refused := agent.do("POST /v1/skills/s/runs", object{"script": "a.sh"}).is(403).says("POST /v1/skills/s/grant").at("id")
	agent.get("/v1/runs/" + refused).says("POST /v1/skills/s/grant")
}
