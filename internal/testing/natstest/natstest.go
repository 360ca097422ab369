// Package natstest runs a real NATS server, with JetStream, inside a test.
package natstest

import (
	"net"
	"os"
	"testing"
	"time"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// A Server listens on the loopback until Stop or the end of the test.
type Server struct {
	URL string

	tb      testing.TB
	options *server.Options
	running *server.Server
}

// Start starts one on a free port. Adjust can add users or TLS.
func Start(tb testing.TB, adjust ...func(*server.Options)) *Server {
	tb.Helper()
	s := &Server{
		tb: tb,
		options: &server.Options{
			Host:      "127.0.0.1",
			Port:      server.RANDOM_PORT,
			JetStream: true,
			StoreDir:  fixture.Temp(tb),
			NoLog:     true,
			NoSigs:    true,
		},
	}
	for _, change := range adjust {
		change(s.options)
	}
	tb.Cleanup(s.Stop)
	s.Restart()
	s.URL, s.options.Port = "nats://"+s.running.Addr().String(), s.running.Addr().(*net.TCPAddr).Port
	return s
}

// Stop does nothing to a server that is stopped.
func (s *Server) Stop() {
	if s.running != nil {
		s.running.Shutdown()
		s.running.WaitForShutdown()
		s.running = nil
	}
}

// Restart stops the server if need be, and starts it on the same port and store.
func (s *Server) Restart() {
	s.tb.Helper()
	s.Stop()
	var err error
	s.running, err = server.NewServer(s.options.Clone())
	fixture.Must(s.tb, err)
	s.running.Start()
	if !s.running.ReadyForConnections(30 * time.Second) {
		s.tb.Fatal("NATS did not start")
	}
}

// Wipe stops the server and empties its store.
func (s *Server) Wipe() {
	s.tb.Helper()
	s.Stop()
	fixture.Must(s.tb, os.RemoveAll(s.options.StoreDir+"/jetstream"))
}

// Subscriptions counts those of all its clients, and its own.
func (s *Server) Subscriptions() int { return int(s.running.NumSubscriptions()) }
