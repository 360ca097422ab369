package worker

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	wire "github.com/cordon-run/cordon/internal/worker/protocol"
)

// pid is the child's, or 0.
func (r *rig) pid() int {
	t, _ := r.backend.transport()
	c := t.(*child)
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.process == nil {
		return 0
	}
	return c.process.Pid
}

func TestTheChildIsMadeOnceAndLazily(t *testing.T) {
	r := viaChild(t)
	r.expect(r.pid() == 0, nil, "no child yet")
	var stray [2]int
	fixture.Must(t, unix.Pipe(stray[:]))
	var all sync.WaitGroup
	var pids sync.Map
	for range 8 {
		all.Go(func() {
			if _, err := r.try(t.Context(), r.shell("true")); err != nil {
				t.Error(err)
			}
			pids.Store(r.pid(), true)
		})
	}
	all.Wait()
	pid := r.pid()
	for seen := range pids.Range {
		r.expect(seen == pid, nil, "one child")
	}
	session, _ := unix.Getsid(pid)
	r.expect(session == pid, nil, "a session of its own")
	_ = unix.Close(stray[1])
	n, _ := unix.Read(stray[0], make([]byte, 1)) // it hangs if the child holds the other end
	_ = unix.Close(stray[0])
	fixture.Must(t, r.backend.Close())
	r.expect(n == 0 && unix.Kill(pid, 0) != nil, nil, "no child after Close")
	r.refused("closed")
}

const holder = "echo x >>runs; exec 9>held; flock 9; echo up; sleep 600"

func (r *rig) awaitRelease() {
	fixture.Await(r, "the end of the command", func() bool { return r.Sh("flock -n held echo free || true") != "" })
}

func TestABrokenChildIsReplacedOnlyForTheNextRequest(t *testing.T) {
	for signal, kind := range map[syscall.Signal]cordon.FailureKind{syscall.SIGKILL: cordon.FailureLost, syscall.SIGSTOP: cordon.FailureLate} {
		r := viaChild(t)
		signals, cmd := make(chan os.Signal, 1), r.shell(holder)
		cmd.Signals, cmd.Stdout = signals, onOutput(func() {
			if _ = unix.Kill(r.pid(), signal); signal == syscall.SIGSTOP {
				signals <- syscall.SIGQUIT
			}
		})
		cmd.Args[2] = "trap '' QUIT; " + holder
		r.backend.waits.answer, r.policy.Limits.Grace = 50*time.Millisecond, 100*time.Millisecond
		r.fails(t.Context(), cmd, kind, after)
		r.works("test $(wc -l <runs) = 1")
		r.awaitRelease()
		// One that dies between requests costs nothing.
		fixture.Must(t, unix.Kill(r.pid(), syscall.SIGKILL))
		r.works("true")
	}
}

func TestTheChildEndsWithItsParent(t *testing.T) {
	if home := os.Getenv("WORKER_TEST_PARENT"); home != "" {
		r := &rig{TB: t, Home: &fixture.Home{Dir: home, Workspace: home + "/ws", State: home + "/state"}}
		r.policy = r.Policy()
		r.use(Options{})
		cmd := r.shell(holder)
		cmd.Stdout = onOutput(func() { fmt.Println(r.pid()) })
		r.run(cmd)
	}
	r := viaChild(t)
	parent := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	parent.Env = append(os.Environ(), "WORKER_TEST_PARENT="+r.Dir)
	out, err := parent.StdoutPipe()
	fixture.Must(t, err)
	fixture.Must(t, parent.Start())
	pid, err := bufio.NewReader(out).ReadString('\n')
	_, _ = parent.Process.Kill(), parent.Wait()
	fixture.Must(t, err)
	r.Sh("grep x runs")
	r.awaitRelease()
	fixture.Await(t, "the end of the child", func() bool {
		stat, err := os.ReadFile("/proc/" + strings.TrimSpace(pid) + "/stat")
		return err != nil || bytes.Contains(stat, []byte(") Z "))
	})
}

func TestTheChildFollowsTheRequestersSettings(t *testing.T) {
	r := viaChild(t)
	r.Write("$OUT/gh/hosts.yml", fixture.FakeKey)
	r.works("cat $OUT/gh/hosts.yml")
	t.Setenv("GH_CONFIG_DIR", r.Out+"/gh")
	t.Setenv("https_proxy", "ftp://proxy.test")
	defer unix.Umask(unix.Umask(0o027))
	r.policy.Network = cordon.Network{Hosts: []string{"a.test"}}
	result := r.run(r.shell("umask; cat $OUT/gh/hosts.yml; curl -s https://a.test"))
	r.expect(result.Stdout == "0027\n" && result.Restricted && strings.Contains(fixture.JSON(result.Connections), "neither http"), result, "the umask, the hidden place and the proxy")
}

func TestAScriptIsHashedAndNotStartedFromTheWorkspace(t *testing.T) {
	r := viaChild(t)
	r.Write("$HOME/copy/run.sh", "echo real\n")
	r.Sh(`printf '#!/bin/sh\necho planted\n' >bash; chmod +x bash`)
	r.policy.Files.Copies = []cordon.Copy{{Path: "/dev/shm/skill", Source: r.Dir + "/copy"}}
	cmd := cordon.Command{Args: []string{"bash", "/dev/shm/skill/run.sh"}, Env: []string{"PATH=" + r.Workspace + ":" + fixture.Path()}}
	r.expect(r.run(cmd).Stdout == "planted\n", nil, "a command to follow its PATH")
	cmd.Env = append(cmd.Env, "CORDON_SKILL=s")
	r.expect(r.run(cmd).Stdout == "real\n", nil, "a script to get the installed interpreter")

	request := &wire.Request{Command: cmd, Policy: r.policy}
	first := digest(scriptsIn(request))
	r.Write("$HOME/copy/state.json", "{}")
	r.expect(digest(scriptsIn(request)) == first, nil, "state to be left out")
	r.Write("$HOME/copy/lib/more.py", "")
	r.expect(digest(scriptsIn(request)) != first, nil, "every script to count")
}

type endless struct{ read atomic.Int64 }

func (e *endless) Read(data []byte) (int, error) {
	e.read.Add(int64(len(data)))
	return len(data), nil
}

func TestStreamsPushBack(t *testing.T) {
	r := viaChild(t)
	// The worker is not late for a reader that takes nothing.
	in, cmd := &endless{}, r.shell("cat")
	cmd.Stdin, cmd.Stdout = in, onOutput(func() { <-t.Context().Done() })
	r.policy.Limits = cordon.Limits{Timeout: time.Second, Grace: 100 * time.Millisecond}
	result := r.run(cmd)
	r.expect(result.Status == cordon.StatusTimedOut && in.read.Load() < 4<<20, nil, fmt.Sprint("a time-out with little read, and not ", in.read.Load()))

	gone, closed := io.Pipe()
	_ = gone.Close()
	cmd = cordon.Command{Args: []string{"yes"}, Env: r.Env(), Stdout: closed}
	r.policy.Limits = cordon.Limits{}
	result = r.run(cmd)
	r.expect(result.Signal == "SIGPIPE", result, "SIGPIPE")
}

func TestInputThatIsNotForTheCommandIsLeft(t *testing.T) {
	r := viaChild(t)
	r.Write("$OUT/lines", "one\ntwo\n")
	file, err := os.Open(r.Out + "/lines")
	fixture.Must(t, err)
	defer file.Close()
	for _, line := range []string{"one\n", "two\n"} {
		var copied bytes.Buffer
		cmd := r.shell("read line; echo $line")
		cmd.Stdin, cmd.InputCopy = file, &copied
		result := r.run(cmd)
		r.expect(result.Stdout == line && copied.String() == line, result, line)
	}

	from, to, err := os.Pipe()
	fixture.Must(t, err)
	defer from.Close()
	cmd := r.shell("true")
	cmd.Stdin = from
	r.run(cmd)
	_, _ = to.WriteString("y\n")
	fixture.Must(t, to.Close())
	answer, _ := io.ReadAll(from)
	r.expect(string(answer) == "y\n", nil, "the answer to the next prompt")
}
