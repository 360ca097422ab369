package server_test

import (
	"net/url"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestAnAgentsUndoIsForTheRunsThatItAskedAbout(t *testing.T) {
	agent, admin := team(t)
	agent.run("echo 0 > a")
	first := agent.run("echo 1 > a").is(200, "undo.changed", "1").at("id")
	second := agent.run("echo 2 > a").at("id")
	agent.get("/v1/runs").is(200, "0.undo.changed", "1", "0.undo.saved", "true")
	agent.get("/v1/runs/"+first+"/changes").is(200, "state", "applied", "workspace", "default")
	agent.get("/v1/diff?since=" + first).says(`-0\n+2`)

	undo := agent.later("POST /v1/undo", object{"since": first})
	request := admin.request().is(200, "kind", "undo", "runs.#", "2").at("id")
	outcome := "/v1/runs/" + first + "/approvals/" + request
	admin.get(outcome).is(200, "state", "waiting", "final", "false")
	agent.run("echo later > b")
	admin.get("/v1/approvals/"+request+"/diff").is(200, "#", "1", "0.path", "a")
	agent.get("/v1/files/a").says("2")
	admin.do("POST /v1/approvals/"+request+"/approve", nil).is(200)
	undo().is(200, "state", "open")
	admin.get(outcome).is(200, "state", "approved", "done", "true", "final", "true")
	agent.get("/v1/files/a").says("0")
	agent.get("/v1/files/b").says("later")
	as(t, agent.Server, "other", "admin").get(outcome).is(200, "state", "unknown", "answer", "")

	admin.do("POST /v1/apply", object{"since": first}).is(200, "state", "applied")
	admin.do("POST /v1/undo", object{"since": first, "runs": []string{first, second}}).is(409).says("other runs")
	admin.do("POST /v1/runs/"+first+"/undo", nil).is(409).says("a")
	agent.get("/v1/files/a").says("2")
}

func TestASpanStartsAtARunOrATime(t *testing.T) {
	agent, admin := team(t)
	id := agent.run("echo 0 > a", "workspace", "web").at("id")
	since := time.Now().Format(time.RFC3339Nano)
	agent.run("echo 1 > a", "workspace", "web")
	agent.get("/v1/changes?workspace=web&since="+url.QueryEscape(since)).is(200, "changed", "1", "runs.#", "1")
	agent.get("/v1/changes?since="+url.QueryEscape(since)).is(200, "state", "empty")
	for query, status := range map[string]int{
		"": 400, "since=10:00": 400, "since=2999-01-01T00:00:00Z": 400, "since=nothing": 404,
		"workspace=other&since=" + id: 400, "workspace=other&since=2020-01-01T00:00:00Z": 404,
	} {
		agent.get("/v1/diff?" + query).is(status)
	}
	as(t, agent.Server, "other", "admin").do("POST /v1/undo", object{"since": id}).is(404)
	admin.do("POST /v1/undo", object{"since": since, "workspace": "web"}).is(200, "workspace", "web")
	agent.get("/v1/files/a?workspace=web").says("0")
}

func TestAnElevationCanKeepTheBlockedAttempt(t *testing.T) {
	agent, admin := team(t)
	for workspace, want := range map[string]string{"clean": "x\n", "kept": "x\nx\n"} {
		id := agent.run("echo x >> log; echo y > .envrc && cat log", "workspace", workspace).at("id")
		again := agent.later("POST /v1/runs/"+id+"/elevate", object{"keep": workspace == "kept"})
		request := admin.request().at("id")
		admin.do("POST /v1/approvals/"+request+"/approve", nil).is(200)
		admin.get("/v1/runs/"+id+"/approvals/"+request).is(200, "state", "approved")
		repeated := again().is(200, "stdout", want).at("id")
		admin.get("/v1/runs/"+id+"/approvals/"+request).is(200, "run.id", repeated, "run.exit_code", "0")
	}
}

func TestStatsCoverTheWholePeriod(t *testing.T) {
	agent, _ := team(t)
	for _, hours := range []string{"1", "7", "24", "168", "720", "2159"} {
		span, _ := time.ParseDuration(hours + "h")
		before := time.Now()
		start, err := time.Parse(time.RFC3339, agent.get("/v1/stats?hours="+hours).is(200).at("buckets.0.start"))
		fixture.Must(t, err)
		if start.Before(before.Add(-span)) || start.After(time.Now().Add(-span)) {
			t.Errorf("%s hours start at %v", hours, start)
		}
	}
}
