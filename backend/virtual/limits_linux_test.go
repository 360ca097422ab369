package virtual_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
)

func TestPresets(t *testing.T) {
	for preset, caps := range map[string][2]int{"strict": {100, 500}, "": {1000, 5000}, "normal": {1000, 5000}, "permissive": {10_000, 50_000}} {
		t.Run(preset, func(t *testing.T) {
			r := newRig(t, virtual.Options{Preset: preset})
			rounds := func(n int) string { return fmt.Sprintf("for i in {1..%d}; do x=1; done", n) }
			r.prints(rounds(caps[0]), "")
			r.exceeds(rounds(caps[0]+1), cordon.LimitSteps)
			// Five to a round, so that no loop comes to its own cap.
			commands := fmt.Sprintf("for i in {1..%d}; do :; x=1; y=2; [[ x ]]; z=3; done", caps[1]/5)
			r.prints(commands, "")
			r.exceeds(commands+"; :", cordon.LimitSteps)
		})
	}
	r := newRig(t, virtual.Options{Preset: "lax"})
	_, err := r.try(t.Context(), r.command("true"))
	r.refused(err, cordon.GatePolicy, "virtual.preset", "lax")
}

func TestStepsCountWhereverTheyAreTaken(t *testing.T) {
	r := newRig(t, virtual.Options{Preset: "strict"})
	r.Write("$WS/loop", "until false; do :; done")
	for _, script := range []string{
		"eval 'while :; do :; done'", "source ./loop", "(sh loop) || true; echo on", "x=$(bash loop)", "bash loop & wait", "bash loop | cat",
		"for i in {1..6}; do bash -c 'for j in {1..90}; do :; done'; done", "seq 600 | xargs -n1 true", "f() { f & f; }; f",
	} {
		r.exceeds(script, cordon.LimitSteps)
	}
	result := r.shell("echo x >before; bash loop; echo x >after")
	r.expect(fmt.Sprint(result.Changed) == "[before]", result, "nothing after the limit")
}

func TestRunawaysEndOnlyTheRun(t *testing.T) {
	r := newRig(t, virtual.Options{Preset: "permissive"})
	r.prints("f() { if (($1)); then f $(($1 - 1)); else echo deep; fi; }; f 100", "deep\n")
	r.Write("$WS/again", "bash again")
	r.Write("$WS/nested", strings.Repeat("{ ", 100_000))
	for _, script := range []string{"f() { f; }; f", "bash again", `a='$((a))'; echo $((a))`, "bash nested", `eval "$(cat nested)"`} {
		r.exceeds(script, cordon.LimitSteps)
	}
	r.prints("echo {1..3}{a,b} {0..3000000..1000000}", "1a 1b 2a 2b 3a 3b 0 1000000 2000000 3000000\n")
	r.exceeds("for i in {1..2000000}; do :; done", cordon.LimitMemory)
	r.exceeds("echo {1..2000}{1..1000}", cordon.LimitMemory)
	result := r.shell("select x in a; do :; done")
	r.expect(result.ExitCode == 125 && strings.Contains(result.Stderr, "select"), result, "a reason")
}

func TestFilesAndVariablesCountAsMemory(t *testing.T) {
	r := newRig(t, virtual.Options{})
	r.policy.Limits.Memory = 1 << 20
	r.prints("for i in 1 2 3; do head -c 600000 /dev/zero >/tmp/f; rm /tmp/f; done", "")
	for _, place := range []string{"/tmp/f", "~/f", "f"} {
		r.exceeds("head -c 2000000 /dev/zero >"+place, cordon.LimitMemory)
	}
	r.exceeds("x=a; for i in {1..21}; do x=$x$x; done", cordon.LimitMemory)
	for _, script := range []string{": $(yes | head -c 2000000)", `: "$(bash -c 'yes | head -c 2000000 >&2' 2>&1)"`} {
		r.exceeds(script, cordon.LimitMemory)
	}
	// What is only read stays on the host.
	r.Sh("head -c 2000000 /dev/zero >large")
	r.prints("wc -c <large", "2000000\n")
}

func TestProgramsCountAsProcesses(t *testing.T) {
	r := newRig(t, virtual.Options{})
	r.policy.Limits.MaxProcs = 4
	r.prints("for i in 1 2 3; do sleep 0.01 & done; wait; sleep 0", "")
	r.exceeds("for i in 1 2 3 4; do sleep 600 & done; wait", cordon.LimitProcesses)
}

type writerFunc func([]byte) (int, error)

func (write writerFunc) Write(data []byte) (int, error) { return write(data) }

func TestARunEndsWhateverItWaitsFor(t *testing.T) {
	r := newRig(t, virtual.Options{})
	silent, input := io.Pipe()
	defer input.Close()
	for _, wait := range []string{"cat", "read x", "sleep 600", "sleep 600 & wait", "cat | cat"} {
		signals := make(chan os.Signal, 2)
		cmd := r.command("bash", "-c", "echo x >kept; echo up; "+wait)
		cmd.Stdin, cmd.Signals, cmd.Stdout = silent, signals, writerFunc(func(data []byte) (int, error) {
			signals <- syscall.SIGWINCH
			signals <- syscall.SIGINT
			return len(data), nil
		})
		result := r.run(cmd)
		r.expect(result.Status == cordon.StatusSignaled && result.Signal == "SIGINT" && result.ExitCode == 130, result, "SIGINT to end "+wait)
		r.Sh("rm kept")
	}
	cmd := r.command("bash", "-c", "read -t 0.05 x || echo late; timeout 0.05 cat; echo $?")
	cmd.Stdin = silent
	result := r.run(cmd)
	r.expect(result.Stdout == "late\n124\n", result, "both to give up")

	r.policy.Limits.Timeout, r.policy.Limits.Grace = 200*time.Millisecond, time.Millisecond
	unread, output := io.Pipe()
	defer unread.Close()
	cmd = r.command("yes")
	cmd.Stdout = output
	result = r.run(cmd)
	r.expect(result.Status == cordon.StatusTimedOut, result, "a time-out, though nobody reads")
}

func TestAClosedReaderEndsTheRun(t *testing.T) {
	r := newRig(t, virtual.Options{})
	cmd := r.command("yes")
	cmd.Stdout = writerFunc(func([]byte) (int, error) { return 0, io.ErrClosedPipe })
	result := r.run(cmd)
	r.expect(result.Signal == "SIGPIPE", result, "SIGPIPE")
}

func TestNothingRunsOnceCancelled(t *testing.T) {
	r := newRig(t, virtual.Options{})
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	result, err := r.try(ctx, r.command("touch", "ran"))
	r.expect(errors.Is(err, context.Canceled) && result.Status == cordon.StatusCanceled, result, "a cancelled run")
	r.Sh("test ! -e ran")
}

// The writer stands in for any code that panics below gbash.
func TestAPanicEndsOnlyTheRun(t *testing.T) {
	r := newRig(t, virtual.Options{})
	for _, script := range []string{"printf x", "echo x", "printf x & wait", "echo x & wait", "printf x >&2 | cat", "cat <(printf x >&2)"} {
		panicked, cmd := false, r.command("bash", "-c", script)
		cmd.Stdout = writerFunc(func(data []byte) (int, error) {
			if !panicked {
				panicked = true
				panic("a fault")
			}
			return len(data), nil
		})
		cmd.Stderr = struct{ io.Writer }{cmd.Stdout}
		result := r.run(cmd)
		r.expect(result.ExitCode == 125 && strings.Contains(result.Stderr, "gave up"), result, "Cordon's own failure in "+script)
	}
}
