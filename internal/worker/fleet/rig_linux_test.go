package fleet

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log"
	"log/slog"
	"os"
	"os/exec"
	"os/signal"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/backend/worker"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/natstest"
)

const (
	fakeToken = "FAKE-TOKEN-FOR-TESTS"
	partName  = "cordon-fleet-test"
)

var (
	// steady is for tests in which nothing dies, and brisk for those that wait for a death to be noticed.
	steady = pace{10 * time.Second, time.Minute, time.Minute}
	brisk  = pace{2 * time.Second, time.Minute, time.Minute}
)

// A part is what a process of the test's plays: a worker, or else the requester of Script.
type part struct {
	Options      Options
	Silence      time.Duration
	State        string
	Interpreters []string
	Slots        int
	Drain        time.Duration
	// Stall never finishes preparing.
	Stall  bool
	Script string
	// backend is for a worker in this process.
	backend cordon.Backend
}

func TestMain(m *testing.M) {
	slog.SetDefault(slog.New(slog.DiscardHandler))
	if os.Args[0] != partName {
		os.Exit(m.Run())
	}
	var p part
	err := json.Unmarshal([]byte(os.Args[1]), &p)
	if err == nil {
		err = p.play()
	}
	if err != nil {
		log.New(os.Stderr, "", 0).Fatal(err)
	}
}

func (p part) play() error {
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	defer stop()
	p.Options.pace = pace{p.Silence, time.Minute, time.Minute}
	if p.Script == "" {
		s := p.server()
		s.Backend = telling{local.New(p.State), p.Stall}
		slog.SetDefault(slog.New(slog.NewTextHandler(os.Stdout, nil)))
		return Work(ctx, p.Options, s, p.Drain, func(string) { fmt.Println("joined") })
	}
	f, err := Connect(ctx, p.Options)
	if err != nil {
		return err
	}
	cmd := cordon.Command{Args: []string{"sh", "-c", p.Script}, Stdout: os.Stdout}
	_, err = fixture.Try(ctx, f.Backend(p.State+"/state", ""), cmd, cordon.DefaultPolicy(p.State))
	return err
}

func (p part) server() *worker.Server {
	if p.Interpreters == nil {
		p.Interpreters = []string{"sh"}
	}
	return &worker.Server{StateDir: p.State, Token: p.Options.Token, Interpreters: p.Interpreters, MaxRuns: p.Slots, Backend: p.backend, Policy: cordon.Policy{
		Mode: cordon.ModeWorkspaceWrite, Network: cordon.Network{Hosts: []string{"localhost", "a.test"}, Resolve: []string{"a.test=127.0.0.1", "b.test=127.0.0.1"}},
	}}
}

// telling is a backend that prints each step.
type telling struct {
	cordon.Backend
	stall bool
}

type told struct{ cordon.Prepared }

func (b telling) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	if fmt.Println("preparing"); b.stall {
		<-ctx.Done()
	}
	prepared, err := b.Backend.Prepare(ctx, cmd, policy)
	return told{prepared}, err
}

func (p told) Run(ctx context.Context) (*cordon.Result, error) {
	fmt.Println("started")
	defer fmt.Println("ended")
	return p.Prepared.Run(ctx)
}

// A transcript is text that another goroutine writes.
type transcript struct {
	mu   sync.Mutex
	text strings.Builder
}

func (s *transcript) Write(data []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.text.Write(data)
}

func (s *transcript) count(words string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return strings.Count(s.text.String(), words)
}

func (s *transcript) await(tb testing.TB, words string) {
	tb.Helper()
	fixture.Await(tb, words, func() bool { return s.count(words) > 0 })
}

type process struct {
	*exec.Cmd
	transcript
}

func (p *process) kill() { _, _ = p.Process.Kill(), p.Wait() }

type rig struct {
	*testing.T
	*fixture.Home
	nats    *natstest.Server
	options Options
	fleet   *Fleet
	backend cordon.Backend
}

func newRig(t *testing.T, p pace) *rig {
	t.Helper()
	r := &rig{T: t, Home: fixture.New(t), nats: natstest.Start(t)}
	r.options = Options{URL: r.nats.URL, Token: fakeToken, pace: p}
	r.use(r.options)
	return r
}

func (r *rig) use(o Options) {
	r.Helper()
	f, err := Connect(r.Context(), o)
	fixture.Must(r, err)
	r.Cleanup(func() { _ = f.Close() })
	r.fleet, r.backend = f, f.Backend(r.State, "")
}

// spawn returns once a worker has joined.
func (r *rig) spawn(p part) *process {
	r.Helper()
	p.Options, p.Silence, p.State = r.options, r.options.pace.silence, fixture.Temp(r)
	text, _ := json.Marshal(p)
	self, err := os.Executable()
	fixture.Must(r, err)
	c := &process{Cmd: &exec.Cmd{Path: self, Args: []string{partName, string(text)}, Env: append(r.Env(), "GORACE=atexit_sleep_ms=0"), Stderr: os.Stderr}}
	c.Stdout = &c.transcript
	fixture.Must(r, c.Start())
	if r.Cleanup(c.kill); p.Script == "" {
		c.await(r, "joined")
	}
	return c
}

// work runs a worker in this process, and returns its state folder.
func (r *rig) work(p part) string {
	r.Helper()
	p.Options, p.State = r.options, fixture.Temp(r)
	joined, done := make(chan struct{}), make(chan error, 1)
	go func() { done <- Work(r.Context(), p.Options, p.server(), 0, func(string) { close(joined) }) }()
	select {
	case <-joined:
		r.Cleanup(func() { fixture.Must(r, <-done) })
	case err := <-done:
		r.Fatal(err)
	}
	return p.State
}

// A job is a run in the background.
type job struct {
	r *rig
	transcript
	input  *io.PipeWriter
	cancel func()
	done   chan struct{}
	result *cordon.Result
	err    error
}

func (r *rig) start(script string) *job {
	ctx, cancel := context.WithCancel(r.Context())
	from, to := io.Pipe()
	j := &job{r: r, input: to, cancel: cancel, done: make(chan struct{})}
	backend, cmd := r.backend, cordon.Command{Args: []string{"sh", "-c", script}, Env: r.Env(), Stdin: bufio.NewReader(from), Stdout: &j.transcript}
	go func() {
		defer close(j.done)
		defer cancel()
		defer to.Close()
		j.result, j.err = fixture.Try(ctx, backend, cmd, r.Policy())
	}()
	return j
}

// waits is a script that goes on once it is released.
const waits = "echo up; read go; echo down"

func (j *job) release() { _, _ = j.input.Write([]byte("\n")) }

func (j *job) prints(want string) {
	j.r.Helper()
	if <-j.done; j.err != nil || j.result.ExitCode != 0 || j.result.Stdout != want {
		j.r.Fatalf("want %.200q, got %v and %.1000s", want, j.err, fixture.JSON(j.result))
	}
}

func (j *job) fails(kind cordon.FailureKind, mayHaveRun bool, words string) {
	j.r.Helper()
	<-j.done
	if f, ok := errors.AsType[*cordon.Failure](j.err); !ok || f.Kind != kind || f.MayHaveRun != mayHaveRun || !strings.Contains(f.Message, words) {
		j.r.Fatalf("want the failure %s with MayHaveRun %v and %q, got %#v", kind, mayHaveRun, words, j.err)
	}
}

// queued waits until the stream has this many tickets.
func (r *rig) queued(count int) {
	r.Helper()
	fixture.Await(r, fmt.Sprint(count, " tickets"), func() bool {
		consumer, err := r.fleet.tickets(r.Context())
		return err == nil && int(consumer.CachedInfo().NumPending)+consumer.CachedInfo().NumAckPending == count
	})
}

func (r *rig) expect(ok bool, want string, got ...any) {
	r.Helper()
	if !ok {
		r.Fatalf("want %s, got %v", want, got)
	}
}
