package trail

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"net/url"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/pgtest"
)

func TestRunsOutliveARestart(t *testing.T) {
	t.Parallel()
	server, dir, ctx := pgtest.Start(t), t.TempDir(), t.Context()
	s := closing(t, connect(server.URL, dir, shortLease, Options{}))
	finishes, fails, cancels, released := begin(t, s, "finishes"), begin(t, s, "fails"), accept(t, s, "cancels"), accept(t, s, "released")
	goesOn := begin(t, s, "goes on")

	server.Stop()
	if _, err := s.Begin(ctx, "unrecorded", Request{}, cordon.Policy{}); err == nil || s.Ping(ctx) == nil {
		t.Fatal("the store works with no database")
	}
	released.Release()
	brief, cancel := context.WithTimeout(ctx, 200*time.Millisecond)
	defer cancel()
	if goesOn.Confirm(brief) == nil {
		t.Error("a run may start with no database")
	}
	ended := make(chan error)
	go func() { ended <- goesOn.Confirm(ctx) }()
	go func() { ended <- finishes.Finish(ctx, exited, nil, nil) }()
	go func() { ended <- fails.Fail(ctx, errors.New("broke")) }()
	go func() { ended <- cancels.Cancel(ctx) }()
	time.Sleep(2 * shortLease)
	server.Restart()
	fixture.Must(t, errors.Join(<-ended, <-ended, <-ended, <-ended))

	comesToFind(t, s, StatusInterrupted, "released")
	comesToFind(t, s, StatusRunning, "goes on")
	// With idle connections that have not noticed.
	server.Restart()
	fixture.Must(t, begin(t, s, "after").Finish(ctx, exited, nil, nil))
	fixture.Must(t, goesOn.Finish(ctx, exited, nil, nil))
	finds(t, s, Filter{Status: cordon.StatusExited}, "after", "goes on", "finishes")
	hasEvents(t, s, 11)
}

func TestAServersStartRenewsOnlyLeasesThatHadNotLapsed(t *testing.T) {
	t.Parallel()
	s := closing(t, connect(shared.NewDatabase(t), t.TempDir(), time.Hour, Options{}))
	begin(t, s, "run")
	s.db.renew(t.Context())
	execute(t, s, "UPDATE holds SET since = '2000-01-01'")
	execute(t, s, "UPDATE leases SET renewed = '2000-01-01'")
	finds(t, s, Filter{Status: StatusRunning}, "run")
	execute(t, s, "UPDATE leases SET lapsed = true")
	finds(t, s, Filter{Status: StatusInterrupted}, "run")
	s.db.renew(t.Context())
	finds(t, s, Filter{Status: StatusRunning}, "run")
}

// A relay stands between a trail and the shared server.
type relay struct {
	// loseCommit has the next commit reach the server, and its answer get lost.
	loseCommit, mute atomic.Bool
}

func (r *relay) open(t *testing.T) *Trail {
	t.Helper()
	target, err := url.Parse(shared.NewDatabase(t))
	fixture.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	fixture.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func(address string) {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			go r.carry(client, address)
		}
	}(target.Host)
	target.Host = listener.Addr().String()
	return closing(t, connect(target.String(), t.TempDir(), time.Hour, Options{}))
}

func (r *relay) carry(client net.Conn, address string) {
	defer client.Close()
	server, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go func() {
		defer server.Close()
		_, _ = io.Copy(client, server)
		_ = client.Close()
	}()
	defer server.(*net.TCPConn).CloseWrite() //nolint:errcheck // it may be closed
	for data := make([]byte, 1<<16); ; {
		n, err := client.Read(data)
		if err != nil {
			return
		}
		if bytes.Contains(data[:n], []byte("commit\x00")) && r.loseCommit.Swap(false) {
			_ = client.Close()
		}
		if !r.mute.Load() {
			_, _ = server.Write(data[:n])
		}
	}
}

func TestACommitWhoseAnswerIsLostCountsOnce(t *testing.T) {
	t.Parallel()
	var r relay
	s, ctx := r.open(t), t.Context()
	finishes, fails, cancels := begin(t, s, "finishes"), begin(t, s, "fails"), accept(t, s, "cancels")
	for _, end := range []func() error{
		func() error {
			return finishes.Finish(ctx, cordon.Result{Status: cordon.StatusExited, Stdout: "out"}, nil, &Offer{Expires: time.Now().Add(time.Hour)})
		},
		func() error { return fails.Fail(ctx, errors.New("broke")) },
		func() error { return cancels.Cancel(ctx) },
	} {
		r.loseCommit.Store(true)
		if err := end(); err != nil || r.loseCommit.Load() {
			t.Fatalf("got %v; no commit was seen: %v", err, r.loseCommit.Load())
		}
	}
	hasEvents(t, s, 6)

	r.loseCommit.Store(true)
	if _, err := s.Begin(ctx, "unsure", Request{}, cordon.Policy{}); err == nil {
		t.Fatal("a run may start without a sure record")
	}
	eventually(t, "its record", func() bool { return verify(t, s).Events == 7 })
	s.db.renew(ctx)
	finds(t, s, Filter{Status: StatusInterrupted}, "unsure")
}

func TestASilentServerIsGivenUpOn(t *testing.T) {
	t.Parallel()
	var r relay
	s := r.open(t)
	fixture.Must(t, s.Ping(t.Context()))
	r.mute.Store(true)
	s.db.statementTimeout = 100 * time.Millisecond
	together(3*connections, func(int) {
		if _, err := s.Begin(t.Context(), NewID(), Request{}, cordon.Policy{}); !errors.Is(err, errSilent) || !errors.Is(s.Ping(t.Context()), errSilent) {
			t.Errorf("got %v", err)
		}
	})
	r.mute.Store(false)
	s.db.statementTimeout = defaultStatementTimeout
	record(t, s, "", nil)
	hasEvents(t, s, 2)
}
