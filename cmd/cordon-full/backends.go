package main

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"os"
	"strings"
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/opensandbox"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/backend/worker"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/config"
	"github.com/cordon-run/cordon/internal/front/cli"
	"github.com/cordon-run/cordon/internal/worker/fleet"
)

func newBackend(state string, settings config.Backends) (cordon.Backend, error) {
	switch w, o := settings.Worker, settings.OpenSandbox; settings.Name {
	case "worker":
		token, err := readSecret("worker.token_file", w.TokenFile)
		return worker.New(state, worker.Options{Address: w.Address, Token: token, CAFile: w.CAFile}), err
	case "opensandbox":
		key, err := readSecret("opensandbox.api_key_file", o.APIKeyFile)
		return opensandbox.New(opensandbox.Options{
			URL:      o.URL,
			APIKey:   key,
			Image:    o.Image,
			WorkDir:  o.WorkDir,
			Env:      o.Env,
			Timeout:  o.Timeout,
			Lifetime: o.Lifetime,
			Reuse:    o.Reuse,
		}), err
	default:
		return virtual.New(state, virtual.Options(settings.Virtual)), nil
	}
}

func unusable(setting string, err error, hint string) error {
	return cordon.GatePolicy.Refuse(hint, "%s: %v", setting, err)
}

// readSecret returns "" for no file.
func readSecret(setting, path string) (string, error) {
	const hint = "name a readable file that holds it on one line"
	if path == "" {
		return "", nil
	}
	file, err := os.Open(path)
	if err != nil {
		return "", unusable(setting, err, hint)
	}
	defer file.Close()
	data, err := paths.ReadAtMost(file, 4<<10)
	if err != nil {
		return "", unusable(setting, err, hint)
	}
	secret := strings.TrimSpace(string(textfmt.Decode(data)))
	if secret == "" || strings.Contains(secret, "\n") {
		return "", unusable(setting, fmt.Errorf("%s is empty, or has more than one line", path), hint)
	}
	return secret, nil
}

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
