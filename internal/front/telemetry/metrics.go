package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
)

// No label has a value that a client chooses, so the series are bounded.
type metrics struct {
	registry                              *prometheus.Registry
	requests, runs, denials, turnedAway   *prometheus.CounterVec
	requestSeconds, runSeconds, queueTime *prometheus.HistogramVec
	active                                *prometheus.GaugeVec
	droppedLines                          prometheus.Counter
}

func newMetrics() metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	with := promauto.With(registry)
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return with.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	seconds := func(name, help string, labels ...string) *prometheus.HistogramVec {
		return with.NewHistogramVec(prometheus.HistogramOpts{
			Name:    name,
			Help:    help,
			Buckets: prometheus.ExponentialBuckets(0.005, 4, 10),
		}, labels)
	}
	return metrics{
		registry:       registry,
		requests:       counter("cordon_http_requests_total", "Requests that were answered.", "route", "code"),
		runs:           counter("cordon_runs_total", "Runs that have ended.", "tenant", "status"),
		denials:        counter("cordon_denials_total", "Denials in the results of runs.", "tenant", "op"),
		turnedAway:     counter("cordon_runs_turned_away_total", "Runs that found their tenant's queue full.", "tenant"),
		requestSeconds: seconds("cordon_http_request_duration_seconds", "Time to answer a request.", "route"),
		runSeconds:     seconds("cordon_run_duration_seconds", "Time from a run's start to its end.", "tenant"),
		queueTime:      seconds("cordon_run_wait_seconds", "Time from a run's acceptance to its start.", "tenant"),
		active: with.NewGaugeVec(prometheus.GaugeOpts{
			Name: "cordon_runs_active",
			Help: "Runs that are waiting or running.",
		}, []string{"tenant", "state"}),
		droppedLines: with.NewCounter(prometheus.CounterOpts{
			Name: "cordon_log_lines_dropped_total",
			Help: "Log lines that could not be written.",
		}),
	}
}

// Metrics answers a scrape.
func (t *Telemetry) Metrics() http.Handler {
	return promhttp.HandlerFor(t.registry, promhttp.HandlerOpts{
		ErrorHandling:       promhttp.ContinueOnError,
		MaxRequestsInFlight: 4,
	})
}
