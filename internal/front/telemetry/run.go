package telemetry

import (
	"context"
	"log/slog"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/cordon-run/cordon"
)

// A Run follows one from its acceptance to its end. It is for one goroutine at a time.
type Run struct {
	t                 *Telemetry
	ctx               context.Context
	tenant, id, state string
	since             time.Time
	whole, part       trace.Span
}

// TurnedAway counts a run that found its tenant's queue full.
func (t *Telemetry) TurnedAway(tenant string) { t.turnedAway.WithLabelValues(tenant).Inc() }

// Accepted begins to follow a run.
func (t *Telemetry) Accepted(ctx context.Context, tenant, id string) *Run {
	r := &Run{t: t, tenant: tenant, id: id}
	attributes := trace.WithAttributes(attribute.String("cordon.tenant", tenant), attribute.String("cordon.run", id))
	r.ctx, r.whole = t.tracer.Start(ctx, "run", attributes)
	r.enter("waiting")
	return r
}

func (r *Run) enter(state string) {
	r.state, r.since = state, time.Now()
	_, r.part = r.t.tracer.Start(r.ctx, state)
	r.t.active.WithLabelValues(r.tenant, state).Inc()
}

func (r *Run) leave() {
	r.part.End()
	r.t.active.WithLabelValues(r.tenant, r.state).Dec()
}

// Started is for when the command starts. It counts once.
func (r *Run) Started() {
	if r.state == "waiting" {
		r.t.queueTime.WithLabelValues(r.tenant).Observe(time.Since(r.since).Seconds())
		r.leave()
		r.enter("running")
	}
}

// Ended takes the result, if there is one. fault is a failure of Cordon's own or of its backend.
func (r *Run) Ended(status cordon.Status, result *cordon.Result, fault error) {
	r.leave()
	if r.state == "running" {
		r.t.runSeconds.WithLabelValues(r.tenant).Observe(time.Since(r.since).Seconds())
	}
	r.t.runs.WithLabelValues(r.tenant, string(status)).Inc()
	r.whole.SetAttributes(attribute.String("cordon.status", string(status)))
	level, args := slog.LevelInfo, []any{"tenant", r.tenant, "run", r.id, "status", status}
	if result != nil {
		for _, denial := range result.Denials {
			r.t.denials.WithLabelValues(r.tenant, string(denial.Op)).Inc()
		}
		r.whole.SetAttributes(attribute.Int("process.exit.code", result.ExitCode),
			attribute.Int("cordon.denials", len(result.Denials)))
		args = append(args, "exit_code", result.ExitCode, "denials", len(result.Denials), "ms", result.Usage.WallMS)
	}
	if fault != nil {
		level, args = slog.LevelError, append(args, "error", fault.Error())
		r.whole.SetStatus(codes.Error, string(status))
	}
	r.t.log(r.ctx, level, "run", args...)
	r.whole.End()
}
