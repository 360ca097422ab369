package worker

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

const fakeToken = "FAKE-TOKEN-FOR-TESTS"

// certificate returns a server's settings for the loopback, and the file that trusts them.
func certificate(tb testing.TB) (config *tls.Config, caFile string) {
	tb.Helper()
	public, key, err := ed25519.GenerateKey(nil)
	fixture.Must(tb, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(24 * time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, key)
	fixture.Must(tb, err)
	caFile = fixture.Temp(tb) + "/ca.pem"
	fixture.Must(tb, os.WriteFile(caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	return &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}, caFile
}

// counting is the local backend, and counts the commands that it starts and that have ended.
type counting struct {
	cordon.Backend
	started, ended atomic.Int32
}

type counted struct {
	cordon.Prepared
	by *counting
}

func (c *counting) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	prepared, err := c.Backend.Prepare(ctx, cmd, policy)
	return counted{prepared, c}, err
}

func (c counted) Run(ctx context.Context) (*cordon.Result, error) {
	c.by.started.Add(1)
	defer c.by.ended.Add(1)
	return c.Prepared.Run(ctx)
}

func newServer(tb testing.TB) *Server {
	tb.Helper()
	return &Server{StateDir: fixture.Temp(tb), Token: fakeToken, Interpreters: []string{"bash", "sh"}, Policy: cordon.Policy{
		Mode: cordon.ModeWorkspaceWrite, Network: cordon.Network{Hosts: []string{"localhost", "a.test"}, Resolve: []string{"a.test=127.0.0.1", "b.test=127.0.0.1"}},
	}}
}

// serve serves until stop or the end of the test, over TLS or else on a unix socket.
func serve(tb testing.TB, s *Server, overTLS bool) (o Options, stop func()) {
	tb.Helper()
	o = Options{Address: "unix:" + fixture.Temp(tb) + "/s", Token: s.Token}
	if overTLS {
		o.Address = "tls://127.0.0.1:0"
		s.TLS, o.CAFile = certificate(tb)
	}
	listener, err := Listen(o.Address)
	if fixture.Must(tb, err); overTLS {
		o.Address = "tls://" + listener.Addr().String()
	}
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := s.Serve(ctx, listener); err != nil {
			tb.Error(err)
		}
	}()
	stop = func() {
		cancel()
		<-done
	}
	tb.Cleanup(stop)
	return o, stop
}

type rig struct {
	testing.TB
	*fixture.Home
	policy  cordon.Policy
	backend *Backend

	server  *Server
	options Options
	runs    *counting
	stop    func()
}

// viaChild has a child process for its worker.
func viaChild(tb testing.TB) *rig {
	tb.Helper()
	home := fixture.New(tb)
	r := &rig{TB: tb, Home: home, policy: home.Policy()}
	r.use(Options{})
	return r
}

// viaSocket has a server, which adjust can change first.
func viaSocket(tb testing.TB, adjust ...func(*rig)) *rig {
	tb.Helper()
	r := viaChild(tb)
	r.server = newServer(tb)
	r.runs = &counting{Backend: local.New(r.server.StateDir)}
	r.server.Backend = r.runs
	for _, change := range adjust {
		change(r)
	}
	r.options, r.stop = serve(tb, r.server, false)
	r.use(r.options)
	return r
}

func (r *rig) use(o Options) {
	b := New(r.State, o)
	r.Cleanup(func() { _ = b.Close() })
	r.backend = b
}

func (r *rig) shell(script string) cordon.Command {
	return cordon.Command{Args: []string{"bash", "-c", script}, Env: r.Env()}
}

func (r *rig) try(ctx context.Context, cmd cordon.Command) (*cordon.Result, error) {
	return fixture.Try(ctx, r.backend, cmd, r.policy)
}

func (r *rig) run(cmd cordon.Command) *cordon.Result {
	r.Helper()
	result, err := r.try(r.Context(), cmd)
	fixture.Must(r, err)
	return result
}

func (r *rig) expect(ok bool, result *cordon.Result, want string) {
	r.Helper()
	if !ok {
		r.Fatalf("want %s, got %.2000s", want, fixture.JSON(result))
	}
}

func (r *rig) works(script string) *cordon.Result {
	r.Helper()
	result := r.run(r.shell(script))
	r.expect(result.Status == cordon.StatusExited && result.ExitCode == 0 && !result.Restricted, result, "success with no denial")
	return result
}

func (r *rig) fails(ctx context.Context, cmd cordon.Command, kind cordon.FailureKind, mayHaveRun bool) {
	r.Helper()
	result, err := r.try(ctx, cmd)
	if failure, ok := errors.AsType[*cordon.Failure](err); !ok || result != nil || failure.Kind != kind || failure.MayHaveRun != mayHaveRun {
		r.Fatalf("want the failure %s with MayHaveRun %v, got %#v and %.500s", kind, mayHaveRun, err, fixture.JSON(result))
	}
}

func (r *rig) refused(words string) {
	r.Helper()
	_, err := r.try(r.Context(), r.shell("touch ran"))
	if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(refusal.Message, words) || refusal.Hint == "" {
		r.Errorf("want a refusal that says %q, got %v", words, err)
	}
	r.Sh("test ! -e ran")
}

// onOutput acts when the command prints.
type onOutput func()

func (act onOutput) Write(data []byte) (int, error) {
	act()
	return len(data), nil
}
