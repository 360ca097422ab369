package eino

import (
	"context"
	"errors"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/cloudwego/eino/adk/filesystem"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/local"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/runner"
	"github.com/cordon-run/cordon/setup"
	"github.com/cordon-run/cordon/store"
)

func newShell(t *testing.T) (*fixture.Home, *Shell) {
	t.Helper()
	home := fixture.New(t)
	r := &runner.Runner{Backend: local.New(home.State), Store: store.New(home.State, store.Options{})}
	t.Cleanup(func() { _ = r.Store.Close() })
	return home, New(r, home.Policy())
}

func matches(text, pattern string) bool {
	return regexp.MustCompile(`(?s)^` + strings.ReplaceAll(regexp.QuoteMeta(pattern), `\*`, ".*") + `$`).MatchString(text)
}

// silentTree is two processes that are named after the workspace. One leaves the session.
const silentTree = `setsid bash -c 'exec -a "$PWD" sleep 600' & (exec -a "$PWD" sleep 600); true`

func awaitTree(t *testing.T, home *fixture.Home, want int) {
	t.Helper()
	fixture.Await(t, strconv.Itoa(want)+" processes", func() bool {
		files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
		n := 0
		for _, file := range files {
			if line, _ := os.ReadFile(file); strings.HasPrefix(string(line), home.Workspace+"\x00") {
				n++
			}
		}
		return n == want
	})
}

func TestTheDefaultTimeOutYieldsToThePolicy(t *testing.T) {
	for set, want := range map[time.Duration]time.Duration{0: 120 * time.Second, time.Hour: time.Hour} {
		if got := New(nil, cordon.Policy{Limits: cordon.Limits{Timeout: set}}).policy.Limits.Timeout; got != want {
			t.Errorf("%v became %v", set, got)
		}
	}
}

func TestOutputComesWhileTheCommandRuns(t *testing.T) {
	home, shell := newShell(t)
	stream, err := shell.ExecuteStreaming(t.Context(), &filesystem.ExecuteRequest{Command: "printf a; until [ -e go ]; do sleep 0.01; done; exit 7"})
	fixture.Must(t, err)
	defer stream.Close()
	if first, err := stream.Recv(); err != nil || *first != (filesystem.ExecuteResponse{Output: "a"}) {
		t.Fatalf("got %+v, %v", first, err)
	}
	home.Write("$WS/go", "")
	if last, err := stream.Recv(); err != nil || last.Output != "" || *last.ExitCode != 7 {
		t.Fatalf("got %+v, %v", last, err)
	}
	if _, err := stream.Recv(); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}

func TestClosingTheStreamEndsTheTree(t *testing.T) {
	for _, command := range []string{silentTree, "yes & " + silentTree} {
		home, shell := newShell(t)
		stream, err := shell.ExecuteStreaming(t.Context(), &filesystem.ExecuteRequest{Command: command})
		fixture.Must(t, err)
		awaitTree(t, home, 2)
		stream.Close()
		awaitTree(t, home, 0)
		awaitRecord(t, shell)
	}
}

// awaitRecord keeps the clean-up from racing with the end of a run that nobody waits for.
func awaitRecord(t *testing.T, shell *Shell) {
	t.Helper()
	fixture.Await(t, "the run's record", func() bool {
		var events strings.Builder
		fixture.Must(t, shell.runner.Store.Export(t.Context(), &events))
		return strings.Contains(events.String(), `"`+string(cordon.StatusCanceled)+`"`)
	})
}

func TestCancellingEndsTheTreeOfAStreamThatNobodyReads(t *testing.T) {
	home, shell := newShell(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	stream, err := shell.ExecuteStreaming(ctx, &filesystem.ExecuteRequest{Command: "seq 100000; " + silentTree})
	fixture.Must(t, err)
	defer stream.Close()
	awaitTree(t, home, 2)
	cancel()
	awaitTree(t, home, 0)
	for err == nil {
		_, err = stream.Recv()
	}
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got %v", err)
	}
}

func TestBackgroundIsRefusedOutsideALastingSandbox(t *testing.T) {
	home, shell := newShell(t)
	response, err := shell.Execute(t.Context(), &filesystem.ExecuteRequest{Command: "echo 1 >>f", RunInBackendGround: true})
	fixture.Must(t, err)
	if !matches(response.Output, "[refused at the arguments gate] *Policy.Sandbox*") || *response.ExitCode != 125 {
		t.Errorf("got %s", fixture.JSON(response))
	}
	_, err = shell.Execute(t.Context(), &filesystem.ExecuteRequest{Command: "echo 2 >>f"})
	fixture.Must(t, err)
	if got := home.Sh("cat f"); got != "2\n" {
		t.Errorf("the file has %q", got)
	}
}

func TestANilRequestIsRefused(t *testing.T) {
	_, shell := newShell(t)
	if response, err := shell.Execute(t.Context(), nil); err != nil || *response.ExitCode != 125 {
		t.Errorf("got %s, %v", fixture.JSON(response), err)
	}
}

func TestBackgroundInALastingSandbox(t *testing.T) {
	home, shell := newShell(t)
	_, err := shell.runner.StartSandbox(t.Context(), cordon.Sandbox{Name: "dev", Workspace: home.Workspace, Tied: true})
	fixture.Must(t, err)
	defer shell.runner.StopSandbox(t.Context(), "dev") //nolint:errcheck // it is stopped already, unless the test failed
	shell.policy.Sandbox = "dev"

	response, err := shell.Execute(t.Context(), &filesystem.ExecuteRequest{Command: "echo shared >/tmp/f; " + silentTree + " # a comment", RunInBackendGround: true})
	fixture.Must(t, err)
	if !matches(response.Output, "[its background processes go on, as run *]") || *response.ExitCode != 0 {
		t.Fatalf("got %s", fixture.JSON(response))
	}
	awaitTree(t, home, 2)
	if got, err := told(t.Context(), shell, true, "cat /tmp/f"); got != "shared\n" || err != nil {
		t.Errorf("got %q, %v", got, err)
	}

	// Closing a stream ends its own processes, and no others.
	stream, err := shell.ExecuteStreaming(t.Context(), &filesystem.ExecuteRequest{Command: silentTree})
	fixture.Must(t, err)
	awaitTree(t, home, 4)
	stream.Close()
	awaitRecord(t, shell)
	awaitTree(t, home, 2)

	// Eino's middleware never sets the flag, so a model uses the shell's own &.
	if got, err := told(t.Context(), shell, true, "("+silentTree+") &"); !matches(got, "[its background processes go on, as run *]") || err != nil {
		t.Errorf("got %q, %v", got, err)
	}
	awaitTree(t, home, 4)
	fixture.Must(t, shell.runner.StopSandbox(t.Context(), "dev"))
	awaitTree(t, home, 0)
}

func TestWhatThePersonHidesIsHidden(t *testing.T) {
	home := fixture.New(t)
	for _, c := range []struct{ config, want string }{
		{"", "old\n"},
		{"[files]\nhide = ['~/out']", "cat: *\n[blocked] read $OUT/old.txt (hidden)\n*"},
	} {
		home.Write("$HOME/.config/cordon/config.toml", c.config)
		shell, err := Open(t.Context(), setup.Options{Workspace: home.Workspace})
		fixture.Must(t, err)
		response, err := shell.Execute(t.Context(), &filesystem.ExecuteRequest{Command: "cat ~/out/old.txt"})
		fixture.Must(t, errors.Join(err, shell.Close()))
		if !matches(response.Output, home.Expand(c.want)) {
			t.Errorf("under %q: got %q", c.config, response.Output)
		}
		if limits := shell.policy.Limits; limits.Timeout != defaultTimeout || limits.MaxOutput != defaultMaxOutput || shell.policy.Ask {
			t.Errorf("got %+v", shell.policy)
		}
	}
}

func TestAnApproverIsAskedAboutBlockedCalls(t *testing.T) {
	home := fixture.New(t)
	yes := runner.ApproverFunc(func(context.Context, runner.Request) (runner.Answer, error) {
		return runner.Answer{Approved: true}, nil
	})
	shell, err := Open(t.Context(), setup.Options{Workspace: home.Workspace, Approver: yes})
	fixture.Must(t, err)
	response, err := shell.Execute(t.Context(), &filesystem.ExecuteRequest{Command: "touch ~/out/f && echo ok"})
	fixture.Must(t, errors.Join(err, shell.Close()))
	if response.Output != "ok\n" {
		t.Errorf("got %q", response.Output)
	}
}
