package fleet

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// Package worker runs the conformance suite on all that is above the line. These two use each stream and message.
func TestStreamsAndFilesCrossALine(t *testing.T) {
	r := newRig(t, steady)
	r.work(part{})
	r.work(part{Interpreters: []string{"bash", "sh"}})
	// More than a line's window, and than the protocol's.
	data := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	fixture.Must(t, os.WriteFile(r.Workspace+"/sent", data, 0o644))
	var stdout, stderr bytes.Buffer
	result, err := fixture.Try(t.Context(), r.backend, cordon.Command{
		Args:   []string{"sh", "-c", "tee returned; cat sent >&2; touch .envrc 2>/dev/null; exit 3"},
		Env:    r.Env(),
		Stdin:  bytes.NewReader(data),
		Stdout: &stdout,
		Stderr: &stderr,
	}, r.Policy())
	fixture.Must(t, err)
	r.expect(result.ExitCode == 3 && result.Restricted, "status 3 and a denial", result.ExitCode, result.Denials)
	r.expect(bytes.Equal(stdout.Bytes(), data) && bytes.Equal(stderr.Bytes(), data), "the same bytes", stdout.Len(), stderr.Len())
	r.Sh("cmp sent returned; test ! -e .envrc")
}

func TestASignalAndACancellationCrossALine(t *testing.T) {
	r := newRig(t, steady)
	r.work(part{})
	for _, want := range []cordon.Status{cordon.StatusSignaled, cordon.StatusCanceled} {
		ctx, cancel := context.WithCancel(t.Context())
		signals := make(chan os.Signal, 1)
		from, to := io.Pipe()
		go func() {
			_, _ = from.Read(make([]byte, len("up\n")))
			if want == cordon.StatusSignaled {
				signals <- syscall.SIGTERM
			} else {
				cancel()
			}
		}()
		cmd := cordon.Command{Args: []string{"sh", "-c", "echo up; exec sleep 600"}, Env: r.Env(), Stdout: to, Signals: signals}
		result, err := fixture.Try(ctx, r.backend, cmd, r.Policy())
		cancel()
		_ = to.Close()
		r.expect(result != nil && result.Status == want && result.Stdout == "up\n", string(want), result, err)
	}
}

func TestWithNoWorkerARunIsUnreachable(t *testing.T) {
	r := newRig(t, pace{2 * time.Second, 300 * time.Millisecond, time.Minute})
	r.start("true").fails(cordon.FailureUnreachable, false, "has had no worker")
	_, err := r.backend.(cordon.Foreign).HasInterpreter(t.Context(), "sh")
	r.expect(errors.As(err, new(*cordon.Failure)), "a failure", err)

	r.options.Name = "other"
	r.work(part{})
	r.start("true").fails(cordon.FailureUnreachable, false, "has had no worker")
	r.options.pace = brisk
	r.use(r.options)
	r.start("echo ran").prints("ran\n")
}

func TestABusyWorkerIsWaitedForLongerButNotForEver(t *testing.T) {
	r := newRig(t, brisk)
	r.work(part{Slots: 1})
	first := r.start(waits)
	first.await(t, "up")
	r.options.pace.absent, r.options.pace.busy = 1500*time.Millisecond, 2*time.Second
	r.use(r.options)
	r.start("true").fails(cordon.FailureUnreachable, false, "has been free")
	first.release()
	first.prints("up\ndown\n")
}

func TestTicketsSayNothingAndCancelledOnesAreDropped(t *testing.T) {
	r := newRig(t, brisk)
	r.queued(0)
	spy, err := r.fleet.nats.SubscribeSync(r.fleet.names.ticket("*", "*"))
	fixture.Must(t, err)
	var jobs []*job
	for range 20 {
		jobs = append(jobs, r.start("echo cancelled"))
	}
	for range 3 * len(jobs) { // each is offered again, and is still there once
		m, err := spy.NextMsg(time.Minute)
		r.expect(err == nil && len(m.Data)+len(m.Header) == 0, "an empty ticket", m, err)
	}
	r.queued(len(jobs))
	for _, j := range jobs {
		j.cancel()
		<-j.done
		r.expect(errors.Is(j.err, context.Canceled), "a cancellation", j.err)
	}
	w := r.spawn(part{Slots: 1})
	r.start("echo ran").prints("ran\n")
	r.queued(0)
	w.await(t, "ended")
	r.expect(w.count("preparing") == 1, "one run", w.count("preparing"))
}

func TestATicketThatComesAgainRunsOnce(t *testing.T) {
	r := newRig(t, brisk)
	a, b := r.spawn(part{}), r.spawn(part{})
	spy, err := r.fleet.nats.SubscribeSync(r.fleet.names.ticket("*", "*"))
	fixture.Must(t, err)
	j := r.start(waits)
	m, err := spy.NextMsg(time.Minute)
	fixture.Must(t, err)
	for range 20 {
		_, err := r.fleet.nats.Request(m.Subject, nil, time.Minute)
		fixture.Must(t, err)
		r.queued(0)
	}
	j.release()
	j.prints("up\ndown\n")
	fixture.Await(t, "the end", func() bool { return a.count("ended")+b.count("ended") > 0 })
	r.expect(a.count("started")+b.count("started") == 1, "one start")
}

func TestTheWorkersTokenIsChecked(t *testing.T) {
	r := newRig(t, steady)
	r.work(part{})
	r.start("echo ran").prints("ran\n")
	for _, r.options.Token = range []string{"", "FAKE-WRONG"} {
		r.use(r.options)
		r.start("true").fails(cordon.FailureUnreachable, false, "token is wrong or missing")
	}
}

func TestTenantsShareNoContents(t *testing.T) {
	r := newRig(t, steady)
	state := r.work(part{})
	const content = "FAKE-CONTENT-OF-A-TENANT"
	r.Write("$WS/file", content)
	var sent transcript
	spy, err := r.fleet.nats.Subscribe(r.fleet.names.toWorker("*"), func(m *nats.Msg) { _, _ = sent.Write(m.Data) })
	fixture.Must(t, err)
	for _, step := range []struct {
		tenant  string
		uploads bool
	}{{"a", true}, {"a", false}, {"../b", true}, {"", true}, {"../b", false}} {
		before := sent.count(content)
		r.backend = r.fleet.Backend(r.State, step.tenant)
		r.start("cat file").prints(content)
		fixture.Await(t, "the spy", func() bool { pending, _, _ := spy.Pending(); return pending == 0 })
		r.expect(sent.count(content) > before == step.uploads, "an upload only at a tenant's first run", step)
	}
	others, _ := filepath.Glob(state + "/contents/*/*")
	r.expect(len(others) == 0, "one folder, under one bound", others)
}

func TestAScriptGoesToAWorkerWithItsInterpreter(t *testing.T) {
	r := newRig(t, brisk)
	plain, rich := r.spawn(part{Slots: 1}), r.spawn(part{Slots: 1, Interpreters: []string{"bash", "sh"}})
	has := func(name string) bool {
		found, err := r.backend.(cordon.Foreign).HasInterpreter(t.Context(), name)
		fixture.Must(t, err)
		return found
	}
	fixture.Await(t, "bash", func() bool { return has("bash") })
	r.expect(has("sh") && !has("node"), "sh and no node")

	r.Write("$OUT/skill/run.sh", "echo script")
	policy := r.Policy()
	policy.Files.Copies = []cordon.Copy{{Path: "/dev/shm/cordon/skill", Source: r.Out + "/skill"}}
	script := func() {
		cmd := cordon.Command{Args: []string{"bash", "/dev/shm/cordon/skill/run.sh"}, Env: append(r.Env(), "CORDON_SKILL=demo")}
		result, err := fixture.Try(t.Context(), r.backend, cmd, policy)
		r.expect(err == nil && result.Stdout == "script\n", "the script's output", result, err)
	}
	for range 4 {
		script()
	}
	rich.kill()
	r.spawn(part{Interpreters: []string{"bash"}})
	script()
	r.expect(plain.count("preparing") == 0, "nothing for the worker without bash")
}

func TestServersAskEachOther(t *testing.T) {
	r := newRig(t, brisk)
	serving := r.fleet
	r.use(r.options)
	var both sync.WaitGroup
	both.Add(2)
	stop, err := serving.Serve("a.1", func(request []byte) []byte {
		if len(request) > 0 {
			both.Done()
			both.Wait()
		}
		return request
	})
	fixture.Must(t, err)
	var asking sync.WaitGroup
	for i := range byte(2) {
		asking.Go(func() {
			request := bytes.Repeat([]byte{i}, maxPeerMessage)
			if answer, err := r.fleet.Ask(t.Context(), "a.1", request); err != nil || !bytes.Equal(answer, request) {
				t.Errorf("got %d bytes and %v", len(answer), err)
			}
		})
	}
	asking.Wait()
	answered := func() bool { _, err := r.fleet.Ask(t.Context(), "a.1", nil); return err == nil }
	for _, topic := range []string{"", "*", "a.>", "a..b", "a b"} {
		_, err := serving.Serve(topic, nil)
		r.expect(err != nil, "a refusal", topic)
	}

	r.nats.Stop()
	fixture.Await(t, "the loss", func() bool { return r.fleet.Ready() != nil })
	r.expect(!answered(), "an error")
	fixture.Await(t, "the other's loss", func() bool { return serving.Ready() != nil })
	serving.pace.silence = time.Hour // so that a wait for NATS would hang
	_, err = serving.Serve("a.2", func([]byte) []byte { return nil })
	fixture.Must(t, err)
	r.nats.Restart()
	fixture.Await(t, "an answer on the new topic", func() bool { _, err := r.fleet.Ask(t.Context(), "a.2", nil); return err == nil })
	fixture.Await(t, "an answer", answered)
	stop()
	fixture.Must(t, serving.nats.Flush())
	r.expect(!answered() && r.fleet.Ready() == nil, "no answer after stop")
}

func TestClosingEndsRunsThatWaitOrHaveStarted(t *testing.T) {
	r := newRig(t, steady)
	w := r.spawn(part{Slots: 1})
	first := r.start(waits)
	first.await(t, "up")
	second := r.start("true")
	r.queued(1)
	fixture.Must(t, r.fleet.Close())
	first.fails(cordon.FailureLost, true, "")
	second.fails(cordon.FailureUnreachable, false, "closed")
	w.await(t, "ended")
}

// idle is a backend that starts no process, as it is the fleet's leaks that are looked for.
type idle struct{}

func (idle) Prepare(context.Context, cordon.Command, cordon.Policy) (cordon.Prepared, error) {
	return idle{}, nil
}

func (idle) Run(context.Context) (*cordon.Result, error) {
	return &cordon.Result{Status: cordon.StatusExited, Denials: []cordon.Denial{}, Changed: []string{}, Enforcement: cordon.Enforcement{Missing: []cordon.Guarantee{}}}, nil
}

func (idle) Close() error { return nil }

func TestManyRunsLeaveNothingBehind(t *testing.T) {
	r := newRig(t, steady)
	r.work(part{Slots: 4, backend: idle{}})
	held := func() [3]int {
		open, _ := os.ReadDir("/proc/self/fd")
		return [3]int{runtime.NumGoroutine(), r.nats.Subscriptions(), len(open)}
	}
	runs := func(each int) {
		var clients sync.WaitGroup
		for range 10 {
			clients.Go(func() {
				for range each {
					if _, err := fixture.Try(t.Context(), r.fleet.Backend(r.State, "a"), cordon.Command{Args: []string{"true"}}, r.Policy()); err != nil {
						t.Error(err)
					}
				}
			})
		}
		clients.Wait()
	}
	runs(1)
	before := held()
	runs(50)
	fixture.Await(t, "all to be let go", func() bool {
		after := held()
		return after[0] <= before[0]+5 && after[1] <= before[1]+5 && after[2] <= before[2]+5
	})
	t.Logf("goroutines, subscriptions and descriptors: %v, then %v", before, held())
}
