package server_test

import (
	"context"
	"database/sql"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func TestARunAnswersItsResultAndIsOnRecord(t *testing.T) {
	agent, admin := team(t)
	id := agent.run("echo $GREETING; cat >&2; mkdir sub; exit 3", "env", object{"GREETING": "hi", "API_TOKEN": "fake-secret-value"}, "stdin", "in").
		is(200, "exit_code", "3", "stdout", "hi\n", "stderr", "in", "changed.0", "sub").at("id")
	agent.get("/v1/runs/"+id).is(200, "stdout", "hi\n", "workspace", "default", "policy", "").says("agent token")
	agent.do("POST /v1/runs", object{"args": []string{"sh", "-c", `basename "$PWD"; echo "$0"`, "$(no shell)"}, "dir": "sub"}).is(200, "stdout", "sub\n$(no shell)\n")
	agent.run("touch f", "read_only", true).is(200, "denials.0.rule", "read-only")
	agent.run("ls", "scratch", true).is(200, "stdout", "")
	agent.run("ls", "workspace", "other").is(200, "stdout", "")
	agent.run("sleep 60", "timeout_seconds", 0.05).is(200, "status", "timed_out")
	agent.run("seq 1000", "max_output_bytes", 100).is(200, "truncated", "true")

	agent.get("/v1/runs").is(200, "#", "7", "6.id", id)
	agent.get("/v1/runs?restricted=true").is(200, "#", "1")
	agent.get("/v1/runs?status=timed_out").is(200, "#", "1")
	agent.get("/v1/runs?workspace=other&since=2020-01-01T00:00:00Z").is(200, "#", "1")
	agent.get("/v1/runs?text=GREETING").is(200, "#", "1")
	agent.get("/v1/runs?limit=1&before="+agent.get("/v1/runs?limit=6").at("5.id")).is(200, "#", "1", "0.id", id)
	agent.get("/v1/stats?hours=1").is(200, "denials.0.rule", "read-only")

	admin.get("/v1/audit").is(200).says(`"kind":"outcome"`).lacks("fake-secret-value")
	head := admin.get("/v1/audit/verify").is(200, "ok", "true").at("head")
	admin.get("/v1/audit/verify?anchor=0"+head).is(200, "ok", "false")
	admin.do("POST /v1/audit/prune", nil).is(400)
	admin.do("POST /v1/audit/prune", object{"before": time.Now()}).is(200)
	agent.get("/v1/runs").is(200, "#", "0")
	admin.get("/v1/audit/verify").is(200, "ok", "true")
}

func TestARequestCannotExceedTheOperatorsLimits(t *testing.T) {
	agent, _ := team(t, policy(t, "[limits]\ntimeout = '300ms'\nmax_output = '2KiB'"))
	agent.run("seq 10000; sleep 60", "timeout_seconds", 1e30, "max_output_bytes", 1<<30).is(200, "status", "timed_out", "truncated", "true")
}

func TestBadInputIsNamedAndRunsNothing(t *testing.T) {
	agent, _ := team(t)
	for body, why := range map[string]string{
		``: "either command or args", `{"command": " "}`: "either", `{"command": "a", "args": ["b"]}`: "either", `{"comand": "a"}`: "comand", `[]`: "the body cannot be",
		`{"command": 1}`: "command cannot be", `{"command": "a"} {}`: "goes on", `{"command": "a`: "not the JSON", "{\"command\": \"\xff\"}": "UTF-8",
		`{"command": "a", "workspace": "../b"}`: "cannot name a workspace", `{"command": "a", "dir": "/etc"}`: "not a folder in", `{"command": "a", "env": {"A=B": ""}}`: "cannot name a variable",
		`{"command": "a", "timeout_seconds": -1}`: "negative", `{"command": "a", "memory_bytes": -1}`: "negative", `{"command": "a", "preview": true, "scratch": true}`: "no preview",
		`{"command": "a", "env": ` + strings.Repeat("[", 20000): "not the JSON",
	} {
		agent.do("POST /v1/runs", body).is(400, "error.gate", "arguments").says(why)
	}
	agent.run(strings.Repeat("#", 1<<20)).is(413).says("1MiB")
	agent.do("POST /v1/runs", with("true"), "Idempotency-Key", strings.Repeat("k", 256)).is(400)
	for _, query := range []string{"limit=0", "limit=x", "status=done", "since=today", "restricted=maybe", "limt=1", "text=%zz", "workspace=A/b"} {
		agent.get("/v1/runs?" + query).is(400)
	}
	agent.get("/v1/runs/nothing").is(404)
	agent.get("/v1/nothing").is(404)
	agent.do("DELETE /v1/runs", nil).is(405)
	agent.get("/v1/runs").is(200, "#", "0")
	agent.run("a\x00b").is(400).says("NUL")
	agent.do("POST /v1/runs", "\xef\xbb\xbf{\"Command\": \"echo ok\"}\r\n").is(200, "stdout", "ok\n")
}

func TestAKeyMakesARetryRunOnce(t *testing.T) {
	agent, _ := team(t)
	const key, count = "Idempotency-Key", "echo >>count; wc -l <count"
	var all []func() answer
	for range 8 {
		all = append(all, agent.later("POST /v1/runs", with(count), key, "a"))
	}
	for _, wait := range all {
		wait().is(200, "stdout", "1\n")
	}
	agent.do("POST /v1/runs", with("other"), key, "a").is(422)
	agent.do("POST /v1/runs", with(count), key, "b").is(200, "stdout", "2\n")
	as(t, agent.Server, "other", "agent").do("POST /v1/runs", with(count), key, "b").is(200, "stdout", "1\n")
	refused := agent.do("POST /v1/runs", with("\x00"), key, "c").is(400).at("id")

	// Another server has only the record to go by.
	agent.Stop()
	agent = as(t, servertest.StartIn(t, agent.Home), "acme", "agent")
	if again := agent.do("POST /v1/runs", with(count), key, "b").is(200, "stdout", "2\n"); again.header.Get("Idempotent-Replayed") != "true" {
		t.Error("the answer does not say that it is an earlier one")
	}
	agent.do("POST /v1/runs", with("\x00"), key, "c").is(400, "id", refused)
	next := agent.stream("POST /v1/runs", with(count), key, "b")
	next().named("accepted", "status", "exited")
	next().named("stdout", "text", "2\n")
	next().named("result", "exit_code", "0")
}

func TestARunEndsWithItsClientUnlessItHasAKey(t *testing.T) {
	agent, _ := team(t)
	body := with("until test -e go; do sleep .01; done; echo done")
	for _, headers := range [][]string{{"X", "y"}, {"Idempotency-Key", "a"}} {
		ctx, hangUp := context.WithCancel(t.Context())
		go agent.open(ctx, "POST /v1/runs", body, headers...) //nolint:errcheck // it gets no answer
		agent.await("/v1/runs", "0.status", "running")
		if hangUp(); headers[0] == "X" {
			agent.await("/v1/runs", "0.status", "canceled")
		}
	}
	agent.release()
	agent.do("POST /v1/runs", body, "Idempotency-Key", "a").is(200, "stdout", "done\n")
	agent.get("/v1/runs").is(200, "#", "2")
}

func TestATenantsQueueIsBounded(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) { s.Service.Limits.Runs, s.Service.Limits.Queue = 1, 2 })
	first := agent.hold("echo 1 >>order")
	second := agent.do("POST /v1/runs", with("echo 2 >>order", "async", true), "Idempotency-Key", "a").is(202).at("id")
	third := agent.run("echo 3 >>order", "async", true).is(202).at("id")
	if full := agent.run("echo 4 >>order").is(429); full.header.Get("Retry-After") == "" {
		t.Error("it does not say when to come back")
	}
	agent.do("POST /v1/runs", with("echo 2 >>order", "async", true), "Idempotency-Key", "a").is(202, "id", second, "status", "queued")
	as(t, agent.Server, "other", "agent").run("true").is(200)

	agent.do("POST /v1/runs/"+third+"/cancel", nil).is(200, "status", "canceled", "exit_code", "")
	agent.release()
	agent.get("/v1/runs/"+second+"?wait_seconds=600").is(200, "status", "exited")
	agent.run("cat order").is(200, "stdout", "1\n2\n")
	agent.do("POST /v1/runs/"+first+"/cancel", nil).is(200, "status", "exited")
}

func TestOutputComesAsItIsWritten(t *testing.T) {
	agent, _ := team(t)
	// The shell's own printf would write each line by itself.
	next := agent.stream("POST /v1/runs", with(`env printf 'a\n\nevent: result\n\xc3'; until test -e go; do sleep .01; done; printf '\xa9'; sleep 600`))
	id := next().named("accepted").at("id")
	seen := next().named("stdout", "text", "a\n\nevent: result\n").id
	resumed := agent.stream("GET /v1/runs/"+id+"/output", nil, "Last-Event-ID", seen)
	resumed().named("accepted", "status", "running")
	agent.release()
	next().named("stdout", "text", "é")
	resumed().named("stdout", "text", "é")
	agent.do("POST /v1/runs/"+id+"/cancel", nil).is(200, "status", "canceled")
	next().named("result", "status", "canceled")
	resumed().named("result", "status", "canceled")
	next().named("")
}

func TestAFollowerWhoIsLateIsToldWhatItMissed(t *testing.T) {
	agent, _ := team(t)
	id := agent.run("head -c 3000000 /dev/zero | tr '\\0' x", "async", true).at("id")
	agent.get("/v1/runs/"+id+"?wait_seconds=600").is(200, "status", "exited")
	next := agent.stream("GET /v1/runs/"+id+"/output", nil)
	next().named("accepted")
	total, _ := strconv.ParseFloat(next().named("skipped").at("bytes"), 64)
	for e := next(); e.name == "stdout"; e = next() {
		total += float64(len(e.at("text")))
	}
	if total != 3000000 {
		t.Errorf("%v bytes are accounted for", total)
	}
}

func TestADrainFinishesRunsAndTakesNoMore(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) { s.Web.Drain = time.Hour })
	agent.get("/readyz").is(200)
	going := agent.later("POST /v1/runs", with("until test -e go; do sleep .01; done; echo done"))
	agent.await("/v1/runs", "0.status", "running")
	go agent.Stop()
	fixture.Await(t, "the drain", func() bool { return agent.get("/readyz").status == 503 })
	agent.get("/healthz").is(200)
	agent.run("true").is(503)
	agent.release()
	going().is(200, "stdout", "done\n")
}

func TestADrainCancelsWhatOutlastsIt(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) { s.Service.Limits.Runs = 1 })
	ids := []string{agent.hold(""), agent.run("touch ran", "async", true).at("id")}
	agent.Stop()
	agent = as(t, servertest.StartIn(t, agent.Home), "acme", "agent")
	for _, id := range ids {
		agent.get("/v1/runs/"+id).is(200, "status", "canceled")
	}
	agent.get("/v1/files/ran").is(404)
}

func TestNothingRunsUnrecorded(t *testing.T) {
	var store *trail.Trail
	agent, _ := team(t, func(s *servertest.Settings) { store = s.Service.Trail })
	dir := strings.TrimSpace(agent.run("pwd").at("stdout"))
	db, err := sql.Open("sqlite", store.Dir()+"/cordon.db")
	fixture.Must(t, err)
	defer db.Close()
	_, err = db.Exec("CREATE TRIGGER broken BEFORE INSERT ON events BEGIN SELECT RAISE(ABORT, 'a detail for the operator'); END")
	fixture.Must(t, err)
	for _, a := range []answer{agent.run("touch ran"), agent.run("touch ran", "async", true), agent.do("PUT /v1/files/ran", "x")} {
		a.is(503, "error.gate", "audit").lacks("detail")
	}
	if _, err := os.Stat(dir + "/ran"); err == nil {
		t.Error("it ran")
	}
	fixture.Await(t, "the log has the cause", func() bool { return strings.Contains(agent.Log(), "a detail for the operator") })
	_, err = db.Exec("DROP TRIGGER broken")
	fixture.Must(t, err)
	agent.run("touch ran").is(200, "changed.0", "ran")
}

func TestAStreamCanBeExactAndReportDenials(t *testing.T) {
	agent, _ := team(t)
	const size = 3 << 20
	command := "cat; (echo x >.envrc) 2>/dev/null; until test -e go; do sleep .01; done; head -c 3M /dev/zero"
	next := agent.stream("POST /v1/runs",
		with(command, "stdin_base64", "/w==", "denial_events", true, "lossless", true, "model_text", object{"ask": "ask for {what}"}))
	next().named("accepted")
	next().named("stdout", "base64", "/w==")
	next().named("denial", "op", "write", "rule", "protected")
	agent.release()
	e, total := next(), 0
	for ; e.name == "stdout"; e = next() {
		total += len(e.at("text"))
	}
	e.named("result", "stdout", "", "notes.1", "[ask for it]")
	if total != size {
		t.Errorf("%d bytes came, of %d", total, size)
	}
	agent.run("", "model_text", object{}).is(400, "kind", "bad_input").says("[refused at the arguments gate]")
}
