package opensandbox

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestEachRunHasASandboxOfItsOwn(t *testing.T) {
	r := newRig(t, Options{Image: "example/image:1", Timeout: time.Minute, Lifetime: time.Hour})
	r.sandboxes(0, 0)
	r.works("touch /tmp/left")
	r.sandboxes(1, 0)
	r.works("test ! -e /tmp/left")
	r.sandboxes(2, 0)
	if made := r.Created()[0]; made.Image.URI != "example/image:1" || *made.Timeout != 3600 || fixture.JSON(made.NetworkPolicy) != `{"defaultAction":"deny"}` {
		t.Errorf("got %s", fixture.JSON(made))
	}
}

func TestNothingButTheRunIsReported(t *testing.T) {
	r := newRig(t, Options{})
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if !strings.HasPrefix(request.URL.Path, "/v1/sandboxes") || request.Header.Get("Open-Sandbox-Client-Ip") != "" {
			t.Errorf("got %s with %v", request.URL, request.Header)
		}
		server.ServeHTTP(w, request)
	})
	// The SDK reports in the background, when a sandbox has started.
	r.works("true")
	r.works("true")
	if n := r.count("/metrics/events"); n != 0 {
		t.Errorf("got %d reports", n)
	}
}

func TestPrepareStartsNoCommandAndCloseKills(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	prepared, err := r.backend.Prepare(t.Context(), shell("true"), r.policy)
	fixture.Must(t, err)
	r.sandboxes(1, 1)
	fixture.Must(t, errors.Join(prepared.Close(), prepared.Close()))
	r.sandboxes(1, 0)
	if _, err := prepared.Run(t.Context()); err == nil || r.count("/command") != 0 {
		t.Errorf("got %v after %v", err, r.Requests())
	}
}

func TestCancellingAtAnyStepKillsTheSandbox(t *testing.T) {
	r := newRig(t, Options{})
	r.works("echo x >>a.txt")
	for step := range len(r.Requests()) - 1 { // the last is the kill
		ctx, cancel := context.WithCancel(t.Context())
		var seen atomic.Int32
		r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
			if int(seen.Add(1)) == step+1 {
				cancel()
			}
			server.ServeHTTP(w, request)
		})
		if _, err := r.try(ctx, shell("echo x >>a.txt")); !errors.Is(err, context.Canceled) || r.Alive() != 0 {
			t.Fatalf("at request %d: %v, and %d alive", step, err, r.Alive())
		}
	}
}

func TestAnEndFromOutsideKillsEvenAReusedSandbox(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.policy.Limits.Grace = time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	cmd := shell("touch made; echo up; sleep 600")
	cmd.Stdout = onOutput(func() error { cancel(); <-t.Context().Done(); return nil }) // and it never returns
	result, err := r.try(ctx, cmd)
	if !errors.Is(err, context.Canceled) || result.Stdout != "up\n" || !slices.Contains(result.Enforcement.Missing, "changed") {
		t.Errorf("got %s and %v", fixture.JSON(result), err)
	}
	r.sandboxes(1, 0)

	signals := make(chan os.Signal, 2)
	cmd.Signals, cmd.Stdout = signals, onOutput(func() error { signals <- syscall.SIGWINCH; signals <- syscall.SIGINT; return nil })
	if result := r.run(cmd); result.Status != cordon.StatusSignaled || result.Signal != "SIGINT" || result.ExitCode != 130 {
		t.Errorf("got %s", fixture.JSON(result))
	}
	r.sandboxes(2, 0)
	r.Sh("test ! -e made")
}

func TestAFailedKillIsTriedAgainAndThenReported(t *testing.T) {
	r := newRig(t, Options{})
	var failures atomic.Int32
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		if request.Method == http.MethodDelete && failures.Add(-1) >= 0 {
			http.Error(w, "busy", http.StatusServiceUnavailable)
			return
		}
		server.ServeHTTP(w, request)
	})
	for _, n := range []int32{1, 100} {
		failures.Store(n)
		prepared, err := r.backend.Prepare(t.Context(), shell("true"), r.policy)
		fixture.Must(t, err)
		if err := prepared.Close(); (err != nil) != (n > 1) || (r.Alive() > 0) != (n > 1) {
			t.Errorf("after %d failures: %v", n, err)
		}
	}
	r.KillAll()
}

func TestASlowStartIsAwaited(t *testing.T) {
	r := newRig(t, Options{})
	var states, pings atomic.Int32
	r.Intercept(func(w http.ResponseWriter, request *http.Request, server http.Handler) {
		switch {
		case strings.HasSuffix(request.URL.Path, "/sandbox-1") && states.Add(1) < 3:
			_, _ = io.WriteString(w, `{"status": {"state": "Pending"}}`)
		case strings.HasSuffix(request.URL.Path, "/ping") && pings.Add(1) < 3:
			http.Error(w, "not yet", http.StatusBadGateway)
		case strings.HasSuffix(request.URL.Path, "/sandbox-2") && request.Method == http.MethodGet:
			_, _ = io.WriteString(w, `{"status": {"state": "Failed", "message": "no such image"}}`)
		default:
			server.ServeHTTP(w, request)
		}
	})
	r.works("true")
	if err := r.fails(shell("true"), cordon.FailureLost, false); !strings.Contains(err.Error(), "no such image") {
		t.Error(err)
	}
}

func TestTheSettingBoundsThePolicysTimeOut(t *testing.T) {
	r := newRig(t, Options{Timeout: 2 * time.Second})
	r.policy.Limits.Timeout = time.Hour
	result := r.run(shell("touch made; printf early; sleep 600"))
	if result.Status != cordon.StatusTimedOut || result.Stdout != "early" || !slices.Equal(result.Changed, []string{"made"}) {
		t.Errorf("got %s", fixture.JSON(result))
	}
}

func TestOurOwnTimerEndsARunThatTheDaemonDoesNot(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.policy.Limits = cordon.Limits{Timeout: time.Millisecond, Grace: time.Millisecond}
	r.onCommand(func(_ http.ResponseWriter, request *http.Request) { <-request.Context().Done() })
	if result := r.run(shell("true")); result.Status != cordon.StatusTimedOut || result.ExitCode != 124 {
		t.Errorf("got %s", fixture.JSON(result))
	}
	r.sandboxes(1, 0)
}

// These processes hold the output open, so the run ends only if they do.
func TestWhatACommandLeavesRunningIsKilled(t *testing.T) {
	r := newRig(t, Options{})
	r.works(`cp "$(command -v sleep)" /tmp/$'a) Z\n1 *'; /tmp/a* 600 & setsid sleep 600 & (while :; do sleep 600 & sleep 0.01; done) & sleep 0.1`)
	if result := r.run(shell("printf kept; kill -9 0")); result.ExitCode != 137 || result.Stdout != "kept" || result.Stderr != "" {
		t.Errorf("got %s", fixture.JSON(result))
	}
}

func TestTheSweepSparesTheContainersOwnProcesses(t *testing.T) {
	r := newRig(t, Options{})
	sweep := strings.Replace(sweepScript([]string{"NATIVE"}), quote(" NATIVE "), `" $native "`, 1)
	box, err := r.backend.start(t.Context(), plainSpec())
	fixture.Must(t, err)
	err = box.do(t.Context(), identify+"set -m; sleep 600 & spared=$!; sleep 600 & other=$!; set +m; identify /proc/$spared; native=$name\n"+
		sweep+"identify /proc/$spared; test $state != Z; if wait $other; then exit 1; fi")
	fixture.Must(t, errors.Join(err, box.kill()))
}

func TestAClosedReaderEndsTheRun(t *testing.T) {
	r := newRig(t, Options{})
	cmd := shell("touch made; yes")
	cmd.Stdout = onOutput(func() error { return io.ErrClosedPipe })
	if result := r.run(cmd); result.Signal != "SIGPIPE" || !slices.Equal(result.Changed, []string{"made"}) {
		t.Errorf("got %.500s", fixture.JSON(result))
	}
}

func TestAServerThatIsDownIsUnreachable(t *testing.T) {
	r := newRig(t, Options{})
	down := httptest.NewServer(http.NotFoundHandler())
	down.Close()
	r.backend = New(Options{URL: down.URL})
	_ = r.fails(shell("true"), cordon.FailureUnreachable, false)
	if _, err := r.backend.HasInterpreter(t.Context(), "sh"); !errors.As(err, new(*cordon.Failure)) {
		t.Errorf("got %v", err)
	}
}
