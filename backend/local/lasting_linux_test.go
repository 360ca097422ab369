package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backendtest"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/kernel/ipc"
	"github.com/cordon-run/cordon/internal/kernel/landlock"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// inLasting runs every command in a lasting sandbox of its workspace.
type inLasting struct{ *backend }

func (l inLasting) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	policy.Sandbox = "suite"
	_, _ = l.StartSandbox(ctx, cordon.Sandbox{Name: "suite", Workspace: policy.Workspace, Tied: true, Idle: 3 * time.Second})
	return l.backend.Prepare(ctx, cmd, policy)
}

func TestConformanceInALastingSandbox(t *testing.T) {
	backendtest.Run(t, func(state string) cordon.Backend { return inLasting{&backend{state: state}} })
}

func (r *rig) lasting(s cordon.Sandbox) cordon.Sandbox {
	r.Helper()
	s.Name, s.Workspace, s.Tied, r.policy.Sandbox = "dev", r.Workspace, true, "dev"
	s, err := r.backend.StartSandbox(r.Context(), s)
	fixture.Must(r, err)
	r.Cleanup(func() { _ = r.backend.StopSandbox(context.Background(), "dev") })
	return s
}

// leave runs a script that may leave processes behind.
func (r *rig) leave(id, script string) *cordon.Result {
	r.Helper()
	cmd := r.command(script)
	cmd.ID, cmd.Linger = id, true
	result, err := r.try(cmd)
	fixture.Must(r, err)
	return result
}

func (r *rig) awaitBackground(id string, ready func(cordon.Background) bool) (b cordon.Background) {
	r.Helper()
	fixture.Await(r, "the processes of "+id, func() bool {
		var err error
		b, err = r.backend.Background(r.Context(), "dev", id)
		fixture.Must(r, err)
		return ready(b)
	})
	return b
}

// holder keeps a lock on a file in the workspace for as long as it lives, in a session of its own.
const holder = `setsid flock held sh -c 'touch holding; exec sleep 600' & until test -e holding; do sleep .01; done; `

func (r *rig) held() bool {
	return r.Sh("flock -n held true || echo held") != ""
}

const (
	server    = `python3 -um http.server -b 127.0.0.1 8000 & `
	getsFirst = `curl -sf --retry 200 --retry-delay 1 --retry-connrefused 127.0.0.1:8000/a.txt`
)

func TestRunsShareTempLoopbackSocketsAndProcesses(t *testing.T) {
	for _, abi := range []int{0, landlock.MinABI} {
		r := newRig(t)
		r.backend.maxABI = abi
		r.lasting(cordon.Sandbox{})
		result := r.leave("first", server+`echo $! >/tmp/first.pid; py 's = socket.socket(1); s.bind("/tmp/first.sock"); s.listen(); time.sleep(600)' &`)
		r.expect(result.Left == cordon.LeftRunning && result.ExitCode == 0, result, "processes that go on")
		r.works(getsFirst + ` && until py 'socket.socket(1).connect("/tmp/first.sock")'; do sleep .05; done`)
		r.awaitBackground("first", func(b cordon.Background) bool { return b.Running && strings.Contains(b.Output, "GET /a.txt") })

		r.policy.Sandbox = ""
		r.works(`test ! -e /tmp/first.pid && ! curl -s 127.0.0.1:8000 && ! pgrep -x python3`)
		r.policy.Sandbox = "dev"
		r.works(`pgrep -x python3 && kill $(cat /tmp/first.pid) && pkill -x python3`)
		r.awaitBackground("first", func(b cordon.Background) bool { return !b.Running })
	}
}

func TestEachRunKeepsItsOwnBoundaryAndDenials(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	const onCue = `(until test -e go; do sleep .01; done; echo x >$OUT/%s; echo y >%[1]s.txt) & `
	r.leave("narrow", fmt.Sprintf(onCue, "narrow"))
	r.policy.Files.Write = []string{r.Out}
	r.leave("wide", `exec 7>$OUT/open; sleep 600 & echo $! >/tmp/first.pid; `+fmt.Sprintf(onCue, "wide"))
	r.works(`echo x >$OUT/control`)
	r.policy.Files.Write = nil

	r.works(`touch go; until test -e narrow.txt -a -e wide.txt; do sleep .01; done`)
	b := r.awaitBackground("narrow", func(b cordon.Background) bool { return !b.Running })
	if len(b.Denials) != 1 || b.Denials[0].Target != r.Out+"/narrow" || !slices.Equal(b.Changed, []string{"narrow.txt"}) {
		t.Errorf("got %+v", b)
	}
	r.denied(`echo x >$OUT/later`, "write $OUT/later")
	r.run(`p=/proc/$(cat /tmp/first.pid); echo x >$p/root$OUT/around; echo x >$p/fd/7; echo x >/proc/1/root$OUT/around; cat $p/environ >seen; cat /proc/1/root$HOME/.ssh/id >>seen`)
	r.Sh(`test "$(ls $OUT | xargs)" = "control old.txt open wide"; test ! -s $OUT/open; test ! -s seen`)
}

func TestOnlyAPlainRunLeavesProcessesBehind(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	r.leave("bystander", `sleep 601 &`)
	ended := func(result *cordon.Result) {
		t.Helper()
		r.expect(result.Left != cordon.LeftRunning && !r.held(), result, "no process left")
		r.Sh("rm holding")
	}
	ended(r.run(holder))

	r.policy.Ask = true
	cmd := r.command(holder + `echo x >$OUT/f`)
	cmd.Linger = true
	prepared, err := r.backend.Prepare(t.Context(), cmd, r.policy)
	fixture.Must(t, err)
	result, err := prepared.(cordon.Holding).RunAsking(t.Context(), func(_ context.Context, q cordon.Question) cordon.Grant { return q.Exact })
	fixture.Must(t, errors.Join(err, prepared.Close()))
	r.expect(result.ExitCode == 0 && result.Left == cordon.LeftEnded, result, "a grant in place")
	ended(result)
	r.policy.Ask = false
	r.denied(`echo x >$OUT/f`, "write $OUT/f")

	ctx, cancel := context.WithCancel(t.Context())
	cmd = r.command(holder + `touch ready; sleep 600`)
	cmd.Linger = true
	prepared, err = r.backend.Prepare(ctx, cmd, r.policy)
	fixture.Must(t, err)
	go func() {
		r.awaitFile("ready")
		cancel()
	}()
	result, _ = prepared.Run(ctx)
	fixture.Must(t, prepared.Close())
	ended(result)

	if r.leave("plain", holder); !r.held() {
		t.Error("the control left nothing")
	}
	if b, err := r.backend.StopBackground(t.Context(), "dev", "plain"); err != nil || b.Running || r.held() {
		t.Errorf("got %+v and %v", b, err)
	}
	r.works(`pgrep -fx 'sleep 601'`)
}

func TestLimitsAreEachRunsOwnAndOutlastItsCommand(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	r.leave("many", `for i in $(seq 60); do sleep 600 & done`)
	r.policy.Limits.MaxProcs, r.policy.Limits.Memory = 10, 64<<20
	r.works(`sleep .1 | cat`)
	r.leave("hungry", `py 'os.system("until test -e go; do sleep .01; done"); b = bytes(range(256)) * (1 << 20); time.sleep(600)' &`)
	r.Sh("touch go")
	if b := r.awaitBackground("hungry", func(b cordon.Background) bool { return !b.Running }); b.Limit != cordon.LimitMemory {
		t.Errorf("got %+v", b)
	}
	r.works(`test $(pgrep -cx sleep) = 60`)
}

func TestKillingARunsSupervisorEndsEveryProcess(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	for _, signal := range []string{"KILL", "STOP"} {
		r.leave(signal, holder)
		r.works(`pkill -TERM -x cordon; pkill -INT -x cordon; sleep .1; pgrep -x flock`)
		_, _ = r.try(r.command("pkill -" + signal + " -ofx cordon-run; sleep 600"))
		r.awaitBackground(signal, func(b cordon.Background) bool { return !b.Running })
		if r.Sh("rm holding"); r.held() {
			t.Error(signal + " left a process with no supervisor")
		}
	}
}

func TestWhatABackgroundProcessPlantsIsSetAside(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	r.leave("late", `(until test -e go; do sleep .01; done; mkdir nested; echo no pointer >nested/.git; sleep 600) &`)
	r.Sh("touch go")
	r.awaitBackground("late", func(b cordon.Background) bool { return b.Running && len(b.SetAside) > 0 })
	r.Sh(`test ! -e nested/.git`)
}

func TestARunGetsItsCallersMaskAndHiddenPlaces(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	r.Write("$OUT/kube", "fake")
	r.works(`cat $OUT/kube`)
	t.Setenv("KUBECONFIG", r.Out+"/kube")
	r.denied(`cat $OUT/kube`, "read $OUT/kube")
	defer unix.Umask(unix.Umask(0o027))
	r.works(`test $(umask) = 0027`)
	r.policy.Workspace = r.Out
	r.refused()
}

func TestAPublishedPortAnswersOnTheHost(t *testing.T) {
	r := newRig(t)
	port := r.lasting(cordon.Sandbox{Publish: []cordon.Port{{Inside: 8000}}}).Publish[0].Host
	get := func() string {
		response, err := http.Get(fmt.Sprintf("http://127.0.0.1:%d/a.txt", port))
		if err != nil {
			return ""
		}
		defer response.Body.Close()
		body, _ := io.ReadAll(response.Body)
		return string(body)
	}
	if get() != "" {
		t.Error("it answers with no server")
	}
	r.works(fmt.Sprintf("! curl -s 127.0.0.1:%d", port))
	r.leave("server", server)
	fixture.Await(t, "an answer", func() bool { return get() == "a\n" })
	_, err := r.backend.StartSandbox(t.Context(), cordon.Sandbox{Name: "other", Workspace: r.Workspace, Publish: []cordon.Port{{Inside: 1, Host: port}}})
	if names := statedir.Lastings(r.State); err == nil || !strings.Contains(err.Error(), "in use") || len(names) != 1 {
		t.Errorf("a port that is taken: %v, %q", err, names)
	}
	if fixture.Must(t, r.backend.StopSandbox(t.Context(), "dev")); get() != "" {
		t.Error("it answers after the stop")
	}
}

func TestNothingIsLeftHoweverASandboxEnds(t *testing.T) {
	t.Parallel()
	const short = 5 * time.Second
	for name, c := range map[string]struct {
		sandbox cordon.Sandbox
		end     func(r *rig)
	}{
		"stop": {end: func(r *rig) { fixture.Must(r, r.backend.StopSandbox(r.Context(), "dev")) }},
		"crash": {end: func(r *rig) {
			l, err := ipc.Dial[struct{}](r.Context(), statedir.LastingDir(r.State, "dev"))
			fixture.Must(r, err)
			fixture.Must(r, errors.Join(unix.Kill(int(l.Peer().Pid), unix.SIGKILL), l.Close()))
		}},
		"idle":     {cordon.Sandbox{Idle: short}, func(r *rig) { r.works("sleep 6; pgrep -x flock") }},
		"lifetime": {cordon.Sandbox{Lifetime: short}, func(r *rig) { _, _ = r.try(r.command("sleep 600")) }},
	} {
		t.Run(name, func(t *testing.T) {
			r := newParallelRig(t)
			r.lasting(c.sandbox)
			r.leave("first", holder+`mkdir /tmp/closed-folder; touch /tmp/closed-folder/f; chmod 0 /tmp/closed-folder`)
			c.end(r)
			fixture.Await(t, "its end", func() bool { return len(statedir.Lastings(r.State)) == 0 && !r.held() })
			if _, err := os.Lstat(statedir.LastingDir(r.State, "dev")); err == nil {
				t.Error("its folder is left")
			}
			if _, err := r.try(r.command("true")); err == nil || !strings.Contains(err.Error(), "no sandbox named") {
				t.Errorf("got %v", err)
			}
			r.lasting(cordon.Sandbox{})
			r.works("test ! -e /tmp/closed-folder")
		})
	}
}

func TestANameIsPlainAndHasOneSandbox(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	for _, name := range []string{"dev", "", "..", "../x", "a/b", "-a", "a b", "a\x00b", strings.Repeat("a", 65)} {
		_, err := r.backend.StartSandbox(t.Context(), cordon.Sandbox{Name: name, Workspace: r.Workspace})
		if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || refusal.Gate != cordon.GateArguments {
			t.Errorf("%q: %v", name, err)
		}
	}
	if all, err := r.backend.Sandboxes(t.Context()); err != nil || len(all) != 1 || all[0].Idle != 30*time.Minute {
		t.Errorf("got %+v and %v", all, err)
	}
}

func TestRunsShareServersAndProcessesWithoutNamespaces(t *testing.T) {
	for _, abi := range []int{0, landlock.MinABI} {
		r := newRig(t)
		r.backend.maxABI, r.backend.noNamespaces = abi, true
		r.lasting(cordon.Sandbox{})
		result := r.leave("first", `py 's = socket.create_server(("127.0.0.1", 0)); u = socket.socket(1); u.bind("s"); u.listen()
open("p", "w").write(str(s.getsockname()[1])); os.rename("p", "port"); time.sleep(600)' &
			sleep 600 & echo $! >one; setsid sleep 600 & echo $! >group; until test -e port; do sleep .01; done`)
		r.expect(result.Left == cordon.LeftRunning && result.Enforcement.Tier == cordon.TierLandlock, result, "processes that go on")
		const connects = `py 'socket.create_connection(("127.0.0.1", int(open("port").read())))'`
		r.works(connects + ` && py 'socket.socket(1).connect("s")'`)

		// A run outside the sandbox reaches none of it, and one inside nothing of the host.
		r.policy.Sandbox = ""
		result = r.run(`! ` + connects + ` && ! py 'socket.socket(1).connect("s")' && ! kill $(cat one)`)
		r.expect(result.ExitCode == 0 && len(result.Denials) == 2, result, "no way in")
		r.policy.Sandbox = "dev"
		r.works(fmt.Sprintf(`! kill -0 %d && ! kill -0 $(ps -o ppid= $(cat one))`, os.Getpid()))

		r.works(`pkill -g $(ps -o pgid= $(cat one)) -x python3 && kill -- -$(cat group) && kill -0 $(cat one) && kill $(cat one)`)
		r.awaitBackground("first", func(b cordon.Background) bool { return !b.Running })

		r.leave("second", holder)
		fixture.Must(t, r.backend.StopSandbox(t.Context(), "dev"))
		if r.held() {
			t.Error("a process has outlived the sandbox")
		}
	}
}
