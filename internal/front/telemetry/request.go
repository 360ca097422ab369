package telemetry

import (
	"context"
	"log/slog"
	"net/http"
	"strconv"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"
)

// A Request is what the handlers have found out about one.
type Request struct {
	// Route is the pattern that matched, and Token the id of the caller's.
	Route, Tenant, Token string
	// Err is the cause of a failure that the client is not told.
	Err error
}

type requestKey struct{}

// RequestOf returns the one to fill in.
func RequestOf(ctx context.Context) *Request {
	if request, ok := ctx.Value(requestKey{}).(*Request); ok {
		return request
	}
	return &Request{}
}

type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

// Observe gives each request a span, which continues the caller's trace, a count and a log line.
func (t *Telemetry) Observe(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		began := time.Now()
		request := &Request{Route: "other"}
		answer := &statusWriter{w, http.StatusOK}
		ctx := propagation.TraceContext{}.Extract(r.Context(), propagation.HeaderCarrier(r.Header))
		ctx, span := t.tracer.Start(context.WithValue(ctx, requestKey{}, request),
			"request", trace.WithSpanKind(trace.SpanKindServer))
		defer func() {
			span.SetName(request.Route)
			span.SetAttributes(attribute.Int("http.response.status_code", answer.status),
				attribute.String("cordon.tenant", request.Tenant))
			t.requests.WithLabelValues(request.Route, strconv.Itoa(answer.status)).Inc()
			t.requestSeconds.WithLabelValues(request.Route).Observe(time.Since(began).Seconds())
			level := slog.LevelInfo
			args := []any{
				"route", request.Route,
				"code", answer.status,
				"ms", time.Since(began).Milliseconds(),
				"remote", r.RemoteAddr,
				"tenant", request.Tenant,
				"token", request.Token,
			}
			switch {
			case request.Err != nil:
				level, args = slog.LevelError, append(args, "error", request.Err.Error())
				span.SetStatus(codes.Error, "")
			case r.Method == http.MethodGet && answer.status < http.StatusBadRequest:
				level = slog.LevelDebug // probes and the console ask all the time
			}
			t.log(ctx, level, "request", args...)
			span.End()
		}()
		next.ServeHTTP(answer, r.WithContext(ctx))
	})
}
