package server_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func TestARetryGetsItsOutcomeWhenWhatItNamedHasGone(t *testing.T) {
	agent, _ := team(t)
	const key = "Idempotency-Key"
	agent.run("mkdir sub").is(200)
	agent.do("POST /v1/sandboxes", object{"name": "dev"}).is(201)
	bodies := map[string]object{"dir": with("rmdir ../sub", "dir", "sub"), "sandbox": with("true", "sandbox", "dev")}
	ids := map[string]string{}
	for name, body := range bodies {
		ids[name] = agent.do("POST /v1/runs", body, key, name).is(200).at("id")
	}
	agent.do("DELETE /v1/sandboxes/dev", nil).is(204)
	for name, body := range bodies {
		agent.do("POST /v1/runs", body, key, name).is(200, "id", ids[name])
	}
	agent.do("POST /v1/runs", bodies["sandbox"], key, "dir").is(422)
	agent.do("POST /v1/runs", bodies["sandbox"], key, "new").is(404)
}

func TestARunThatNeverStartsIsOnRecord(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) { s.Service.Limits.Runs, s.Service.Limits.Queue = 1, 1 })
	refused := agent.do("POST /v1/runs/"+agent.run("true").at("id")+"/elevate", nil).is(403).at("id")
	agent.get("/v1/runs/"+refused).is(200, "status", "refused")

	agent.hold("")
	// Of two, one waits and one is turned away.
	answers := make(chan answer, 2)
	for range 2 {
		go func() { answers <- agent.run("touch ran") }()
	}
	(<-answers).is(429)
	agent.Stop()
	canceled := (<-answers).is(409).at("id")
	as(t, servertest.StartIn(t, agent.Home), "acme", "agent").get("/v1/runs/"+canceled).is(200, "status", "canceled", "exit_code", "")
}

func TestAWorkspaceStaysForARunThatWaits(t *testing.T) {
	agent, _ := team(t, func(s *servertest.Settings) { s.Service.Limits.Runs = 1 })
	agent.hold("")
	waiting := agent.run("touch f", "workspace", "w", "async", true).is(202).at("id")
	agent.do("DELETE /v1/workspaces/w", nil).is(409)
	agent.release()
	agent.get("/v1/runs/"+waiting+"?wait_seconds=600").is(200, "exit_code", "0")
	fixture.Await(t, "the deletion", func() bool { return agent.do("DELETE /v1/workspaces/w", nil).status == 204 })
}

func TestOnlyAnApproverReadsStoredOutputThatIsBlocked(t *testing.T) {
	agent, admin := team(t, policy(t, "[tools]\nread_log_file = 'blocked'"))
	agent.do("POST /v1/sandboxes", object{"name": "dev"}).is(201)
	run := "/v1/runs/" + agent.run("echo out; (until test -e go; do sleep .01; done; echo later; sleep 600) &", "sandbox", "dev").is(200, "stdout", "out\n").at("id")
	agent.do("POST "+run+"/cancel", nil).is(200, "stdout", "")
	admin.do("POST "+run+"/cancel", nil).is(200, "stdout", "out\n")
	agent.release()
	agent.get(run + "/background").is(403)
	admin.get(run + "/background").is(200)
	admin.await(run+"/background", "output", "later\n")
}

func TestAReadThatWaitsForAnApproverHasAPlaceInTheQueue(t *testing.T) {
	agent, admin := team(t, policy(t, "[tools]\nread_log_file = 'ask'"), func(s *servertest.Settings) { s.Service.Limits.Runs, s.Service.Limits.Queue = 1, 0 })
	run := "/v1/runs/" + agent.run("touch f", "preview", true).at("id")
	first := agent.later("GET "+run+"/diff", nil)
	request := admin.request().at("id")
	agent.run("true").is(429)
	admin.get(run + "/diff").is(200)
	admin.do("POST /v1/approvals/"+request+"/approve", nil).is(200)
	first().is(200, "0.path", "f")
}

func TestAnElevationHasItsInputAndItsImagesCeiling(t *testing.T) {
	agent, admin := team(t, func(s *servertest.Settings) {
		s.Service.Images = map[string]*config.Config{"wide": servertest.Config(t, s.Home, s.Home.Expand("[ceiling]\nread = ['$OUT']"))}
	})
	agent.do("POST /v1/sandboxes", object{"name": "dev", "image": "wide"}).is(201)
	command := agent.Home.Expand("cat $OUT/old.txt >/dev/null && cat")
	agent.run(command).is(200, "restricted", "true", "elevation", "")
	first := agent.run(command, "sandbox", "dev", "stdin", "in").is(200, "elevation.read.#", "1").at("id")
	second := "/v1/runs/" + agent.do("POST /v1/runs/"+first+"/elevate", object{"stdin": "in", "async": true}).is(202).at("id")
	fixture.Await(t, "the request", func() bool {
		agent.get(second).is(200, "status", "queued")
		return admin.get("/v1/approvals").at("#") == "1"
	})
	admin.do("POST /v1/approvals/"+admin.request().at("id")+"/approve", nil).is(200)
	agent.get(second+"?wait_seconds=600").is(200, "stdout", "in")
}

// A slowBackend builds no boundary until its run is cancelled.
type slowBackend struct{ cordon.Backend }

func (slowBackend) Prepare(ctx context.Context, _ cordon.Command, _ cordon.Policy) (cordon.Prepared, error) {
	<-ctx.Done()
	return nil, fmt.Errorf("build the boundary: %w", ctx.Err())
}

func TestARunThatIsCancelledDuringItsSetUpHasNotFailed(t *testing.T) {
	agent, admin := team(t, func(s *servertest.Settings) {
		s.Service.Backend = func(state, _ string) (cordon.Backend, error) { return slowBackend{local.New(state)}, nil }
	})
	agent.do("POST /v1/runs/"+agent.hold("")+"/cancel", nil).is(200, "status", "canceled", "exit_code", "")
	agent.get("/v1/runs?status=canceled").is(200, "#", "1")
	admin.get("/v1/audit/verify").is(200, "ok", "true")
}
