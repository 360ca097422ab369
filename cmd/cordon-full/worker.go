package main

import (
	"context"
	"crypto/tls"
	"net"
	"sync"

	"github.com/cordon-run/cordon/backend/worker"
	"github.com/cordon-run/cordon/internal/front/cli"
	"github.com/cordon-run/cordon/internal/worker/fleet"
)

func work(ctx context.Context, w cli.Worker) (err error) {
	server := &worker.Server{StateDir: w.StateDir, Policy: w.Ceiling, Interpreters: w.Interpreters, MaxRuns: w.MaxRuns}
	server.Token, err = readSecret("--token-file", w.TokenFile)
	if err != nil {
		return err
	}
	if w.Listen == "" {
		n := w.NATS
		o := fleet.Options{URL: n.URL, CredsFile: n.CredsFile, CAFile: n.CAFile, Plaintext: n.Plaintext, Name: n.Name}
		return fleet.Work(ctx, o, server, w.Drain, w.Listening)
	}
	if w.CertFile != "" {
		pair, err := tls.LoadX509KeyPair(w.CertFile, w.KeyFile)
		if err != nil {
			return unusable("--cert and --key", err, "name a certificate and its key, both in PEM")
		}
		server.TLS = &tls.Config{Certificates: []tls.Certificate{pair}, MinVersion: tls.VersionTLS13}
	}
	listener, err := worker.Listen(w.Listen)
	if err != nil {
		return err
	}
	return server.Serve(ctx, &announcing{Listener: listener, announce: sync.OnceFunc(func() {
		w.Listening(listener.Addr().String())
	})})
}

// announcing speaks up at the first Accept, by when the server has checked its settings.
type announcing struct {
	net.Listener
	announce func()
}

func (a *announcing) Accept() (net.Conn, error) {
	a.announce()
	return a.Listener.Accept()
}
