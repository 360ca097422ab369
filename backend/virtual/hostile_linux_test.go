package virtual_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/backend/virtual"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// interpreters returns the IDs of the rig's own.
func (r *rig) interpreters() (pids []int) {
	files, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, file := range files {
		if line, _ := os.ReadFile(file); strings.HasPrefix(string(line), "cordon-virtual\x00"+r.State+"\x00") {
			pid, _ := strconv.Atoi(strings.Split(file, "/")[2])
			pids = append(pids, pid)
		}
	}
	return pids
}

// survives runs a script after some ordinary work, which must be in the result, and wants nothing left running.
func (r *rig) survives(script string) *cordon.Result {
	r.Helper()
	result := r.shell("echo before; echo x >kept; cat ~/../../../" + r.Dir + "/.ssh/id 2>/dev/null; " + script)
	whole := result.Stdout == "before\n" && slices.Equal(result.Changed, []string{"kept"}) && len(result.Denials) == 1
	r.expect(whole, result, "all that came before "+script)
	r.expect(len(r.interpreters()) == 0, result, "no process after "+script)
	r.Sh("rm kept")
	return result
}

func TestAHostileScriptEndsAtALimit(t *testing.T) {
	r := newRig(t, virtual.Options{Reuse: true})
	r.policy.Limits.Memory = 16 << 20
	r.Write("$WS/braces", strings.Repeat("{ ", 1_000_000))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for script, limit := range map[string]cordon.Limit{
		`printf -v x %99999999999999s a`: cordon.LimitMemory, // one allocation that no machine has
		`tail /dev/zero`:                 cordon.LimitMemory, // a program's own buffer
		`sort /dev/zero | cat`:           cordon.LimitMemory,
		`source ./braces`:                cordon.LimitSteps, // the parser's stack
	} {
		result := r.survives(script)
		r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == limit, result, string(limit)+" to end "+script)
	}
	runtime.ReadMemStats(&after)
	if allocated := after.TotalAlloc - before.TotalAlloc; allocated > 64<<20 {
		t.Errorf("this process allocated %d bytes", allocated)
	}
	r.prints("echo on", "on\n")
}

func TestWorkThatIgnoresTheEndOfItsRunIsKilled(t *testing.T) {
	r := newRig(t, virtual.Options{Reuse: true})
	// One match of a pattern, which takes minutes and never looks up.
	const busy = `{ printf -v x %9000000s; pattern='( *){900}b'; [[ $x =~ $pattern ]]; }`
	r.policy.Limits.Timeout = 5 * time.Second
	result := r.survives(busy)
	r.expect(result.Status == cordon.StatusTimedOut, result, "a time-out")
	r.policy.Limits.Timeout = time.Minute
	result = r.survives(busy + " & sleep 2")
	r.expect(result.Status == cordon.StatusExited && result.ExitCode == 0, result, "an exit")
}

func TestReuseKeepsOneProcessUntilItDiesOrIsClosed(t *testing.T) {
	r := pythonRig(t)
	var kept []int
	// A process that is slow to settle is replaced, so this can take more than two runs.
	fixture.Await(t, "two runs in one process", func() bool {
		before := kept
		r.prints("python3 -c 'print(1)' | cat", "1\n")
		kept = r.interpreters()
		return len(kept) == 1 && slices.Equal(kept, before)
	})
	fixture.Must(t, syscall.Kill(kept[0], syscall.SIGKILL))
	fixture.Await(t, "its end", func() bool { return syscall.Kill(kept[0], 0) != nil })
	r.prints("echo on", "on\n")
	fixture.Must(t, r.backend.Close())
	if left := r.interpreters(); len(left) > 0 {
		t.Errorf("%v is left", left)
	}
}

func TestTheInterpreterHasNoneOfTheHostsVariables(t *testing.T) {
	t.Setenv("FAKE_TOKEN", fixture.FakeKey)
	r := newRig(t, virtual.Options{})
	prepared, err := r.backend.Prepare(t.Context(), r.command("true"), r.policy)
	fixture.Must(t, err)
	env, err := os.ReadFile(fmt.Sprintf("/proc/%d/environ", r.interpreters()[0]))
	fixture.Must(t, err)
	fixture.Must(t, prepared.Close())
	if strings.Contains(string(env), fixture.FakeKey) || len(r.interpreters()) > 0 {
		t.Errorf("got %q, and the processes %v", env, r.interpreters())
	}
}
