// Package telemetry has a server's metrics, traces and logs. None of them can
// fail or hold up a run: what cannot be delivered is dropped, and counted or logged.
//
// They carry ids, names and outcomes, and never a command, its output or a token.
package telemetry

import (
	"context"
	"io"
	"log/slog"
	"os"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"go.opentelemetry.io/otel/trace/noop"
)

// Telemetry is safe for concurrent use.
type Telemetry struct {
	Log *slog.Logger

	metrics
	lines    *lineQueue
	tracer   trace.Tracer
	provider *sdktrace.TracerProvider
}

// New logs JSON lines to a writer. It sends traces if OpenTelemetry's variables name an endpoint.
func New(ctx context.Context, version string, logs io.Writer, level slog.Level) *Telemetry {
	t := &Telemetry{metrics: newMetrics(), tracer: noop.Tracer{}}
	t.lines = newLineQueue(logs, t.droppedLines.Inc)
	t.Log = slog.New(slog.NewJSONHandler(t.lines, &slog.HandlerOptions{Level: level}))
	if os.Getenv("OTEL_EXPORTER_OTLP_ENDPOINT")+os.Getenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT") == "" {
		return t
	}
	failed := func(err error) { t.Log.Warn("traces are not delivered", "error", err) }
	otel.SetErrorHandler(otel.ErrorHandlerFunc(failed))
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		failed(err)
		return t
	}
	own, _ := resource.New(ctx, // it has what could be read
		resource.WithAttributes(attribute.String("service.name", "cordon"), attribute.String("service.version", version)),
		resource.WithFromEnv())
	t.provider = sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(own))
	t.tracer = t.provider.Tracer("github.com/cordon-run/cordon")
	return t
}

// Silent logs and sends nothing, whatever the variables say.
func Silent() *Telemetry {
	return &Telemetry{Log: slog.New(slog.DiscardHandler), metrics: newMetrics(), tracer: noop.Tracer{}}
}

// Close gives what is left a moment to go out.
func (t *Telemetry) Close() {
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	if t.provider != nil {
		_ = t.provider.Shutdown(ctx) // the handler has logged it
	}
	if t.lines != nil {
		t.lines.close(time.Second)
	}
}

// log adds the trace's id, by which a line and its spans are found together.
func (t *Telemetry) log(ctx context.Context, level slog.Level, message string, args ...any) {
	if span := trace.SpanContextFromContext(ctx); span.IsValid() {
		args = append(args, "trace_id", span.TraceID().String())
	}
	t.Log.Log(ctx, level, message, args...)
}
