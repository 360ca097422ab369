package worker

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/files/filetree"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	wire "github.com/cordon-run/cordon/internal/worker/protocol"
)

func TestOnlyTheRightTokenAndCAWillDo(t *testing.T) {
	r := viaSocket(t)
	good, _ := serve(t, newServer(t), true)
	_, otherCA := certificate(t)
	for _, o := range []Options{
		{Address: good.Address, Token: "FAKE-OTHER-TOKEN", CAFile: good.CAFile},
		{Address: good.Address, Token: fakeToken, CAFile: otherCA},
		{Address: good.Address, Token: fakeToken},
		{Address: r.options.Address, Token: "FAKE-OTHER-TOKEN", CAFile: ""}, {Address: "unix:" + r.Out + "/none", Token: "", CAFile: ""},
	} {
		r.use(o)
		r.fails(t.Context(), r.shell("true"), cordon.FailureUnreachable, before)
	}
	for _, o := range []Options{good, r.options, {Address: r.options.Address}} {
		r.use(o)
		r.works("true")
	}
}

// anonymous hides who is on the other end, as for another user.
type anonymous struct{ net.Listener }

func (a anonymous) Accept() (net.Conn, error) {
	conn, err := a.Listener.Accept()
	return struct{ net.Conn }{conn}, err
}

func TestAnotherUserNeedsTheToken(t *testing.T) {
	r := viaChild(t)
	for _, token := range []string{"", fakeToken} {
		address, s := "unix:"+r.Out+"/s", newServer(t)
		listener, err := Listen(address)
		fixture.Must(t, err)
		ctx, stop := context.WithCancel(t.Context())
		done := make(chan error)
		s.Token = token
		go func() { done <- s.Serve(ctx, anonymous{listener}) }()
		r.use(Options{Address: address})
		r.fails(ctx, r.shell("true"), cordon.FailureUnreachable, before)
		if r.use(Options{Address: address, Token: token}); token != "" {
			r.works("true")
		}
		stop()
		fixture.Must(t, <-done)
	}
}

func TestBadSettingsAreRefused(t *testing.T) {
	r := viaChild(t)
	for words, o := range map[string]Options{
		"not a worker's address": {Address: "tcp://127.0.0.1:1", Token: fakeToken},
		"needs a token":          {Address: "tls://127.0.0.1:1"},
		"no address":             {Token: fakeToken},
		"no certificate":         {Address: "tls://127.0.0.1:1", Token: fakeToken, CAFile: r.Out + "/old.txt"},
	} {
		r.use(o)
		r.refused(words)
	}
	config, _ := certificate(t)
	for _, s := range []*Server{{StateDir: r.State, Token: fakeToken}, {StateDir: r.State, TLS: config}, {StateDir: r.State, Token: fakeToken, TLS: config, Policy: cordon.Policy{Mode: "any"}}} {
		listener, err := Listen("tls://127.0.0.1:0")
		fixture.Must(t, err)
		if err := s.Serve(t.Context(), listener); !errors.As(err, new(*cordon.Refusal)) {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnInterpreterThatNoCommandWouldFindIsRefused(t *testing.T) {
	r := viaChild(t)
	r.Sh("cp /bin/true $OUT/unshown")
	t.Setenv("PATH", r.Out+":"+systemPath)
	ended, cancel := context.WithCancel(t.Context())
	cancel()
	for _, name := range []string{"no-such-program", "/bin/sh", "unshown", ""} {
		listener, err := Listen("unix:" + r.Out + "/s")
		fixture.Must(t, err)
		s := newServer(t)
		s.Interpreters = []string{"sh", name}
		if refusal, ok := errors.AsType[*cordon.Refusal](s.Serve(ended, listener)); !ok || refusal.Gate != cordon.GateInterpreter {
			t.Errorf("%q: got %v", name, refusal)
		}
	}
}

func TestListenNamesTheFix(t *testing.T) {
	r := viaChild(t)
	for address, words := range map[string]string{
		"unix:" + r.Out + "/old.txt": "another address", "unix:" + r.Out + "/none/s": "a folder that exists", "tls://127.0.0.1:99999": "a port",
	} {
		_, err := Listen(address)
		if refusal, ok := errors.AsType[*cordon.Refusal](err); !ok || !strings.Contains(refusal.Hint, words) {
			t.Errorf("%s: got %v", address, err)
		}
	}
}

func TestListenReplacesOnlyADeadSocket(t *testing.T) {
	r := viaChild(t)
	first, err := Listen("unix:" + r.Out + "/s")
	fixture.Must(t, err)
	for _, taken := range []string{"/s", "/old.txt"} {
		if _, err := Listen("unix:" + r.Out + taken); err == nil {
			t.Errorf("%s was replaced", taken)
		}
	}
	first.(*net.UnixListener).SetUnlinkOnClose(false)
	fixture.Must(t, first.Close())
	second, err := Listen("unix:" + r.Out + "/s")
	fixture.Must(t, err)
	fixture.Must(t, second.Close())
}

func TestARequestAboveTheCeilingIsRefusedByName(t *testing.T) {
	r := viaSocket(t, func(r *rig) {
		p := &r.server.Policy
		p.Mode, p.Files.Hide, p.Limits = cordon.ModeReadOnly, []string{"*.key"}, cordon.Limits{Timeout: time.Minute, Memory: 256 << 20, MaxProcs: 100, MaxTotalOutput: 10}
	})
	for field, ask := range map[string]func(*cordon.Policy){
		"mode":                    func(p *cordon.Policy) { p.Mode = cordon.ModeWorkspaceWrite },
		"files.write":             func(p *cordon.Policy) { p.Files.Write = []string{"ran"} },
		"files.read":              func(p *cordon.Policy) { p.Files.Read = []string{"a.key"} },
		"network.hosts":           func(p *cordon.Policy) { p.Network.Hosts = []string{"b.test"} },
		"network.resolve":         func(p *cordon.Policy) { p.Network.Resolve = []string{"a.test=127.0.0.2"} },
		"limits.timeout":          func(p *cordon.Policy) { p.Limits.Timeout = time.Hour },
		"limits.grace":            func(p *cordon.Policy) { p.Limits.Grace = time.Hour },
		"limits.memory":           func(p *cordon.Policy) { p.Limits.Memory = 257 << 20 },
		"limits.max_procs":        func(p *cordon.Policy) { p.Limits.MaxProcs = 101 },
		"limits.max_total_output": func(p *cordon.Policy) { p.Limits.MaxTotalOutput = 11 },
		"sandbox":                 func(p *cordon.Policy) { p.Sandbox = "dev" },
	} {
		r.policy = r.Policy()
		r.policy.Mode = cordon.ModeReadOnly
		ask(&r.policy)
		r.refused(field)
	}
	r.policy = r.Policy()
	r.policy.Mode, r.policy.Limits.Memory = cordon.ModeReadOnly, 257<<20
	r.refused("it allows 256MiB, and not 257MiB")
	// What is left to its default, as the command line fills that in, takes the ceiling's.
	r.policy = r.Policy()
	r.policy.Mode, r.policy.Limits = cordon.ModeReadOnly, access.WithDefaults(cordon.Limits{})
	result := r.run(r.shell("seq 100"))
	r.expect(result.Limit == cordon.LimitOutput, result, "the ceiling's limit")

	r.Write("$WS/a.key", fixture.FakeKey)
	result = r.run(r.shell("exec 2>&-; cat a.key; touch new; curl -s b.test:1; curl -s a.test:1"))
	r.expect(len(result.Denials) == 4 && fixture.JSON(result.Elevation) == `{"hosts":["a.test:1"]}`, result, "a proposal for only what the worker allows")
}

func TestARunSeesOnlyWhatTheCeilingShows(t *testing.T) {
	for scope, shown := range map[string]func(*rig){
		"": func(*rig) {}, "old\n": func(r *rig) { r.server.Policy.Files.Read = []string{r.Out} },
		"a\nold\n": func(r *rig) { r.server.Policy.Files.ReadScope = cordon.ReadAll },
	} {
		r := viaSocket(t, shown, func(r *rig) { r.server.Policy.Files.Seal = []string{r.Dir + "/token"} })
		r.Write("$HOME/token", fakeToken)
		cmd := r.shell(r.Expand("cat $WS/a.txt $OUT/old.txt $HOME/token $HOME/.ssh/id " + r.server.StateDir + "/contents/* ../lock"))
		result := r.run(cmd)
		r.expect(result.Stdout == scope && result.Elevation == nil, result, scope)
		r.policy.Files.ReadScope = cordon.ReadListed
		result = r.run(cmd)
		r.expect(result.Stdout == "", result, "nothing for a request that asks for less")
	}
}

func TestEachRunHasAHomeOfItsOwn(t *testing.T) {
	r := viaSocket(t)
	for _, r.policy.Mode = range []cordon.Mode{cordon.ModeWorkspaceWrite, cordon.ModeReadOnly} {
		result := r.works(`test ! ~ -ef /tmp && test -z "$(ls -A ~)" && touch ~/.gitconfig`)
		r.expect(len(result.Changed) == 0, result, "nothing to come back")
	}
}

// raw talks to the server as a requester that makes none of its own checks.
func (r *rig) raw(request wire.Request, content string) wire.Message {
	line, err := net.Dial("unix", strings.TrimPrefix(r.options.Address, "unix:"))
	fixture.Must(r, err)
	conn := wire.Open(line, wire.Options{})
	defer conn.Close()
	fixture.Must(r, conn.Send(wire.Message{Hello: &wire.Hello{Version: wire.Version, Token: fakeToken}}))
	<-conn.Messages
	request.Command.Args, request.Policy.Workspace = []string{"true"}, r.Workspace
	fixture.Must(r, conn.Send(wire.Message{Request: &request}))
	if m := <-conn.Messages; m.Want == nil {
		return m
	}
	_, _ = io.WriteString(conn.Writer(wire.Upload), content)
	return <-conn.Messages
}

func TestTheServerTrustsNoRequest(t *testing.T) {
	r := viaSocket(t)
	entries, err := filetree.Folder{Source: r.Workspace}.Scan(t.Context())
	fixture.Must(t, err)
	with := func(files cordon.Files, entries ...filetree.Entry) wire.Request {
		return wire.Request{Policy: cordon.Policy{Files: files}, Folders: [][]filetree.Entry{entries}}
	}
	out := filetree.Entry{Path: "link", Kind: filetree.Link, Sum: r.Out}
	for i, request := range []wire.Request{
		with(cordon.Files{}, entries...), // with other content
		with(cordon.Files{}, emptyFile("../planted")), with(cordon.Files{}, out, emptyFile("link/planted")), {},
		with(cordon.Files{Read: []string{r.Out}}), with(cordon.Files{Write: []string{"../x"}}), with(cordon.Files{Read: []string{"~/x"}}),
		with(cordon.Files{Write: []string{"link"}}, out), with(cordon.Files{Copies: []cordon.Copy{{Path: "/dev/shm/a", Source: r.Out}}}),
	} {
		if m := r.raw(request, "b\n"); m.Failed == nil {
			t.Errorf("%d: got %s", i, fixture.JSON(m))
		}
	}
	r.Sh("test ! -e $OUT/planted; test -z \"$(ls " + r.server.StateDir + "/contents)\"")
	if m := r.raw(with(cordon.Files{}, entries...), "a\n"); m.Ready == nil {
		t.Errorf("got %s", fixture.JSON(m))
	}
}

func TestAStrangerIsNotHeardOut(t *testing.T) {
	r := viaSocket(t)
	line, err := net.Dial("unix", strings.TrimPrefix(r.options.Address, "unix:"))
	fixture.Must(t, err)
	conn := wire.Open(line, wire.Options{})
	defer conn.Close()
	_ = conn.Send(wire.Message{Hello: &wire.Hello{Version: wire.Version, Token: fakeToken, Search: strings.Repeat("x", maxHello)}})
	if m, open := <-conn.Messages; open {
		t.Errorf("got %s", fixture.JSON(m))
	}
}

func TestRunsWaitForTheirTurn(t *testing.T) {
	r := viaSocket(t, func(r *rig) { r.server.MaxRuns = 1 })
	first, err := r.backend.Prepare(t.Context(), r.shell("true"), r.policy)
	fixture.Must(t, err)
	signals, cmd := make(chan os.Signal, 1), r.shell("true")
	cmd.Signals = signals
	time.AfterFunc(200*time.Millisecond, func() { signals <- syscall.SIGINT })
	if _, err := r.try(t.Context(), cmd); !errors.As(err, new(*cordon.Refusal)) {
		t.Errorf("got %v", err)
	}
	var all sync.WaitGroup
	for _, name := range []string{"x", "y", "z"} {
		all.Go(func() {
			if result, err := r.try(t.Context(), r.shell("touch "+name)); err != nil || !slices.Equal(result.Changed, []string{name}) {
				t.Errorf("got %v and %v", result, err)
			}
		})
	}
	fixture.Must(t, first.Close())
	all.Wait()
}

func TestARunEndsWithEitherSide(t *testing.T) {
	for _, end := range []func(*rig){func(r *rig) { _ = r.backend.Close() }, func(r *rig) { r.stop() }} {
		r := viaSocket(t)
		cmd := r.shell("touch ran; echo up; sleep 600")
		cmd.Stdout = onOutput(func() { end(r) })
		r.fails(t.Context(), cmd, cordon.FailureLost, after)
		fixture.Await(t, "the end of the run", func() bool {
			left, _ := os.ReadDir(r.server.StateDir + "/scratch")
			return r.runs.ended.Load() == 1 && len(left) == 0
		})
		r.Sh("test ! -e ran")
	}
}
