package server_test

import (
	"bytes"
	"encoding/hex"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cordon-run/cordon/internal/front/telemetry"
	"github.com/cordon-run/cordon/internal/testing/servertest"
)

func scrape(c client) answer {
	recorder := httptest.NewRecorder()
	c.Service.Telemetry.Metrics().ServeHTTP(recorder, httptest.NewRequest(http.MethodGet, "/metrics", nil))
	return answer{t: c.t, body: recorder.Body.String()}
}

func TestARunIsCountedTracedAndLogged(t *testing.T) {
	const traceID = "0af7651916cd43dd8448eb211c80319c"
	spans := make(chan []byte, 100)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		spans <- body
	}))
	defer collector.Close()
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	agent, _ := team(t)
	id := agent.do("POST /v1/runs", with("touch .envrc # private words"), "traceparent", "00-"+traceID+"-b7ad6b7169203331-01").is(200).at("id")
	agent.get("/v1/private-words").is(404)
	agent.Stop()
	metrics := scrape(agent).says(`cordon_runs_total{status="exited",tenant="acme"} 1`).says(`cordon_denials_total{op="write",tenant="acme"} 1`).
		says(`cordon_runs_active{state="running",tenant="acme"} 0`).says(`cordon_http_requests_total{code="200",route="POST /v1/runs"} 1`)

	var traces []byte
	for len(spans) > 0 {
		traces = append(traces, <-spans...)
	}
	binary, _ := hex.DecodeString(traceID)
	if bytes.Count(traces, binary) != 4 || !bytes.Contains(traces, []byte(id)) {
		t.Errorf("the request, the run, its wait and its command are not all in the caller's trace: %q", traces)
	}
	answer{t: t, body: agent.Log()}.says(`"run":"` + id + `","status":"exited"`).says(`"trace_id":"` + traceID)
	answer{t: t, body: agent.Log() + metrics.body + string(traces)}.lacks("private").lacks(strings.TrimPrefix(agent.authorization, "Bearer "))
}

func TestTelemetryThatHangsHoldsUpNoRun(t *testing.T) {
	stuck, log := io.Pipe()
	defer stuck.Close()
	over := make(chan struct{})
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { <-over }))
	defer collector.Close()
	defer close(over)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", collector.URL)
	t.Setenv("OTEL_BSP_MAX_QUEUE_SIZE", "1")
	agent, _ := team(t, func(s *servertest.Settings) {
		s.Service.Telemetry = telemetry.New(t.Context(), "test", log, slog.LevelDebug)
	})
	for range 5000 {
		agent.Service.Telemetry.Log.Info("filler")
	}
	for range 3 {
		agent.run("echo ok").is(200, "stdout", "ok\n")
	}
	scrape(agent).says("cordon_log_lines_dropped_total ").lacks("cordon_log_lines_dropped_total 0")
}
