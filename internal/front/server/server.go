// Package server is the HTTP API. It translates requests for package service, and decides only who may ask.
package server

import (
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/cordon-run/cordon/internal/front/server/opensandbox"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/front/telemetry"
)

// Options say how a service is reached.
type Options struct {
	Version string
	// TLS is nil for plain HTTP.
	TLS *tls.Config
	// Hosts are names that a request may be for, besides localhost, an address and those of the certificate.
	Hosts []string
	// MaxBody bounds a JSON request.
	MaxBody int64
	// Drain is how long runs may go on once the server is to stop.
	Drain time.Duration
}

// A Server is an [http.Handler].
type Server struct {
	Options
	service *service.Service
	mux     *http.ServeMux
	routes  []route
	// openSandbox answers OpenSandbox's SDKs. Either it or personal is nil.
	openSandbox *opensandbox.Handler
	personal    *personal
}

// New starts nothing.
func New(s *service.Service, options Options) *Server {
	server := &Server{
		Options:     options,
		service:     s,
		mux:         http.NewServeMux(),
		openSandbox: opensandbox.New(s, options.MaxBody),
	}
	server.addRoutes()
	return server
}

func (s *Server) addRoutes() {
	s.addRuns()
	s.addHistory()
	s.addPreviews()
	s.addSpans()
	s.addFiles()
	s.addSandboxes()
	s.addSkills()
	s.addSecrets()
	s.addApprovals()
	s.addAudit()
	s.addTokens()
	s.addOpen()
	s.mux.HandleFunc("/", s.unknown)
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Referrer-Policy", "no-referrer")
	// Whatever a command wrote, no answer is a page. The console sets a policy of its own.
	header.Set("Content-Security-Policy", "default-src 'none'; frame-ancestors 'none'; sandbox")
	if r.ContentLength != 0 {
		setReadTimeout(w, bodyTimeout)
	}
	if err := s.screen(r); err != nil {
		fail(w, r, err)
		return
	}
	if s.openSandbox != nil && opensandbox.Claims(r) {
		s.openSandbox.ServeHTTP(w, r)
		return
	}
	s.mux.ServeHTTP(w, r)
}

// Serve answers until ctx ends, and then drains. Meanwhile it takes no new run,
// and still answers for those that it has.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	t := s.service.Telemetry
	answering, stopAnswering := context.WithCancel(context.WithoutCancel(ctx))
	defer stopAnswering()
	web := newWeb(t, t.Observe(s))
	web.TLSConfig = s.TLS
	web.BaseContext = func(net.Listener) context.Context { return answering }
	if s.personal != nil {
		web.ConnContext = notePeer
	}
	served := make(chan error, 1)
	go func() {
		if s.TLS != nil {
			served <- web.ServeTLS(listener, "", "")
		} else {
			served <- web.Serve(listener)
		}
	}()
	var err error
	select {
	case err = <-served:
	case <-ctx.Done():
	}
	t.Log.Info("draining", "for", s.Drain.String())
	s.service.Drain(s.Drain)
	if s.openSandbox != nil {
		s.openSandbox.Close()
	} else {
		stopAnswering() // a page may be following a run of another process
	}
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	if web.Shutdown(closing) != nil {
		_ = web.Close() // what is left follows another server's run, or is too slow
	}
	t.Log.Info("stopped")
	return err
}

// ServeMetrics answers scrapes until ctx ends. Its failure is logged, and stops nothing else.
func ServeMetrics(ctx context.Context, t *telemetry.Telemetry, listener net.Listener) {
	mux := http.NewServeMux()
	mux.Handle("GET /metrics", t.Metrics())
	web := newWeb(t, mux)
	defer context.AfterFunc(ctx, func() { _ = web.Close() })()
	if err := web.Serve(listener); !errors.Is(err, http.ErrServerClosed) {
		t.Log.Warn("metrics are not served", "error", err)
	}
}

func newWeb(t *telemetry.Telemetry, handler http.Handler) *http.Server {
	return &http.Server{
		Handler:           handler,
		ReadHeaderTimeout: 10 * time.Second,
		IdleTimeout:       2 * time.Minute,
		MaxHeaderBytes:    32 << 10,
		ErrorLog:          slog.NewLogLogger(t.Log.Handler(), slog.LevelWarn),
	}
}

// A run can last an hour, so the server has no deadline for a whole exchange, and each transfer has its own.
const (
	bodyTimeout = time.Minute
	fileTimeout = 15 * time.Minute
)

// setReadTimeout takes zero for the end of the body: a deadline that passed later would cancel the request.
func setReadTimeout(w http.ResponseWriter, timeout time.Duration) {
	var deadline time.Time
	if timeout > 0 {
		deadline = time.Now().Add(timeout)
	}
	_ = http.NewResponseController(w).SetReadDeadline(deadline) // only a test's recorder has none
}

func setWriteTimeout(w http.ResponseWriter, timeout time.Duration) {
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(timeout)) // the same
}
