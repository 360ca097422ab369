// Package servertest starts a real server in a test's own process, on SQLite and the local backend.
package servertest

import (
	"bytes"
	"context"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/server"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/internal/front/telemetry"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A Server listens on the loopback until its test ends.
type Server struct {
	Home    *fixture.Home
	URL     string
	Service *service.Service
	API     *server.Server
	// Stop drains it, and returns when it has stopped.
	Stop func()

	tb  testing.TB
	mu  sync.Mutex
	log bytes.Buffer
}

// Settings are what a test can change before the start.
type Settings struct {
	Home    *fixture.Home
	Service service.Options
	Web     server.Options
}

// Config loads the operator's config, with this text as a policy file.
func Config(tb testing.TB, home *fixture.Home, text string) *config.Config {
	tb.Helper()
	file := home.Dir + "/" + trail.NewID() + ".toml"
	home.Write(file, text)
	c, err := config.Load(config.Sources{Workspace: "/", PolicyFile: file})
	fixture.Must(tb, err)
	return c
}

// Start starts one in a new home folder.
func Start(tb testing.TB, adjust ...func(*Settings)) *Server {
	tb.Helper()
	return StartIn(tb, fixture.New(tb), adjust...)
}

// StartIn is Start in a home folder that may have another server too.
func StartIn(tb testing.TB, home *fixture.Home, adjust ...func(*Settings)) *Server {
	tb.Helper()
	s := &Server{Home: home, tb: tb}
	settings := Settings{Home: home, Web: server.Options{Version: "test", MaxBody: 1 << 20}, Service: service.Options{
		Trail: trail.New(
			home.State,
			trail.Options{},
		),
		Config:    Config(tb, home, ""),
		Telemetry: telemetry.New(tb.Context(), "test", s, slog.LevelDebug),
		Limits:    service.Limits{Runs: 8, Queue: 64, Sandboxes: 8, Workspaces: 100, File: 16 << 20},
		Backend:   func(state, _ string) (cordon.Backend, error) { return local.New(state), nil },
	}}
	for _, change := range adjust {
		change(&settings)
	}
	listener, err := server.Listen(tb.Context(), "127.0.0.1:0", false)
	fixture.Must(tb, err)
	s.URL = "http://" + listener.Addr().String()
	if settings.Web.TLS != nil {
		s.URL = "https://" + listener.Addr().String()
	}
	s.Service = service.New(settings.Service)
	s.API = server.New(s.Service, settings.Web)
	ctx, cancel := context.WithCancel(context.Background())
	served := make(chan error, 1)
	go func() { served <- s.API.Serve(ctx, listener) }()
	s.Stop = sync.OnceFunc(func() {
		cancel()
		fixture.Must(tb, <-served)
		settings.Service.Telemetry.Close()
	})
	tb.Cleanup(func() {
		s.Stop()
		_ = settings.Service.Trail.Close()
		if tb.Failed() {
			tb.Log(s.Log())
		}
	})
	return s
}

// Token returns the secret of a new one.
func (s *Server) Token(tenant, role string) string {
	s.tb.Helper()
	all := s.Service.Trail
	_, secret, err := all.ForTenant(tenant, all.Dir()).
		CreateToken(s.tb.Context(), trail.Token{Tenant: tenant, Role: role, By: "a test", Expires: time.Now().Add(time.Hour)})
	fixture.Must(s.tb, err)
	return secret
}

func (s *Server) Write(line []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.Write(line)
}

// Log returns what it has logged so far.
func (s *Server) Log() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.log.String()
}
