package seatbeltrun

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestStreams(t *testing.T) {
	r := newRig(t)
	input := make([]byte, 3<<20)
	_, _ = rand.NewChaCha8([32]byte{1}).Read(input)
	var stdout, taken, both bytes.Buffer
	cmd := r.shell("cat; echo e >&2")
	cmd.Stdin, cmd.Stdout, cmd.InputCopy = bytes.NewReader(input), &stdout, &taken
	result := r.run(cmd)
	r.expect(bytes.Equal(stdout.Bytes(), input) && bytes.Equal(taken.Bytes(), input) && result.Stderr == "e\n" && result.Truncated && result.Checksum != "", result)

	cmd = r.shell("for i in 1 2; do echo o$i; echo e$i >&2; done")
	cmd.Stdout, cmd.Stderr = &both, &both
	result = r.run(cmd)
	r.expect(both.String() == "o1\ne1\no2\ne2\n", result)

	r.policy.Limits.MaxTotalOutput = 4096
	result = r.run(r.shell("yes"))
	r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == cordon.LimitOutput && len(result.Stdout) == 4096, result)
}

func TestInputThatComesAfterTheRunIsLeft(t *testing.T) {
	r := newRig(t)
	from, to, err := os.Pipe()
	fixture.Must(t, err)
	defer from.Close()
	_, _ = to.WriteString("one\n")
	cmd := r.shell("head -n 1")
	cmd.Stdin = from
	result := r.run(cmd)
	_, _ = to.WriteString("two\n")
	fixture.Must(t, to.Close())
	r.expect(result.Stdout == "one\n" && r.run(cmd).Stdout == "two\n", result)
}

func TestNoStrayDescriptorGoesIn(t *testing.T) {
	r := newRig(t)
	fd, err := syscall.Open(r.Out+"/old.txt", syscall.O_WRONLY, 0)
	fixture.Must(t, err)
	defer syscall.Close(fd)
	result := r.run(r.shell(fmt.Sprintf("echo x >&%d", fd)))
	r.expect(result.ExitCode == 1, result)
}

func TestStatus(t *testing.T) {
	r := newRig(t)
	r.Sh(`echo 'exit $1' >a=b; chmod +x a=b`)
	for program, code := range map[string]int{"no-such-program": 127, "./missing": 127, "./a.txt": 126, "./a=b": 42} {
		result := r.run(cordon.Command{Args: []string{program, "42"}, Env: r.Env()})
		r.expect(result.Status == cordon.StatusExited && result.ExitCode == code && (code == 42 || strings.Contains(result.Stderr, program)), result)
	}
	result := r.run(r.shell("kill -TERM $$"))
	r.expect(result.Status == cordon.StatusSignaled && result.ExitCode == 143 && result.Signal == "SIGTERM" && result.Usage.MaxRSSBytes > 0, result)
}

func TestTheGroupEndsWithTheRun(t *testing.T) {
	r := newRig(t)
	const lingerer = "trap '' TERM; sleep 600 & echo $! >pid; echo up; "
	result := r.run(r.shell(lingerer))
	r.expect(result.ExitCode == 0 && result.Stdout == "up\n", result)
	r.awaitGone("pid")

	r.policy.Limits.Grace = 50 * time.Millisecond
	ctx, cancel := context.WithCancel(t.Context())
	cmd := r.shell(lingerer + "wait")
	cmd.Stdout = onOutput(cancel)
	result, err := r.try(ctx, cmd)
	r.expect(errors.Is(err, context.Canceled) && result.Status == cordon.StatusCanceled, result)
	r.awaitGone("pid")

	r.policy.Limits.Timeout = time.Second
	result = r.run(r.shell(lingerer + "wait"))
	r.expect(result.Status == cordon.StatusTimedOut && result.ExitCode == 124, result)
	r.awaitGone("pid")
}

func TestAProcessThatLeftTheGroupDoesNotHoldTheRun(t *testing.T) {
	r := newRig(t)
	result := r.run(r.shell(`mkfifo up down; setsid sh -c 'echo $$ >pid; echo >up; read x <down' & read x <up; echo done`))
	r.Sh("echo >down")
	r.awaitGone("pid")
	r.expect(result.Stdout == "done\n", result)
}

func TestASignalIsForwardedThenEnforced(t *testing.T) {
	r := newRig(t)
	terminate := func(trap string, grace time.Duration) *cordon.Result {
		signals := make(chan os.Signal, 1)
		cmd := r.shell("trap '" + trap + "' TERM; echo up; sleep 600 & wait")
		cmd.Signals, cmd.Stdout, r.policy.Limits.Grace = signals, onOutput(func() { signals <- syscall.SIGTERM }), grace
		return r.run(cmd)
	}
	result := terminate("exit 7", time.Minute)
	r.expect(result.ExitCode == 7, result)
	result = terminate("", 50*time.Millisecond)
	r.expect(result.Signal == "SIGKILL", result)
}

// Closing a helper's input is all that Cordon's death would do.
func TestHelpersCleanUpAfterCordon(t *testing.T) {
	r := newRig(t)
	sleeper := detached(t.Context(), "/bin/sleep", "600")
	fixture.Must(t, sleeper.Start())
	watchdog, err := startWatchdog()
	fixture.Must(t, err)
	defer watchdog.dismiss()
	_, _ = fmt.Fprintln(watchdog.input, sleeper.Process.Pid)
	fixture.Must(t, watchdog.input.Close())
	if err := sleeper.Wait(); err == nil {
		t.Error("the command was not killed")
	}
	log := r.host.follow(t.Context(), "tag", nil)
	defer log.dismiss()
	fixture.Must(t, log.input.Close())
	r.awaitGone("~/bin/log-pid")
}
