package backendtest

import (
	"context"
	"errors"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/cordon-run/cordon"
)

// onOutput acts when the command first prints.
type onOutput func()

func (act onOutput) Write(data []byte) (int, error) {
	act()
	return len(data), nil
}

// lingerer leaves a process behind that holds the lock on a file.
const lingerer = "exec 9>held; flock 9; setsid sleep 600 & "

var lifeTests = []test{
	{"no descendant outlives the run", func(r *rig) {
		r.works(lingerer + "! flock -n held true")
		r.Sh("flock -n held true")
	}},
	{"a time-out keeps the output so far", func(r *rig) {
		r.policy.Limits = cordon.Limits{Timeout: 2 * time.Second, Grace: 100 * time.Millisecond}
		result := r.run(r.shell("trap '' TERM; echo early; " + lingerer + "wait"))
		r.expect(result.Status == cordon.StatusTimedOut && result.ExitCode == 124 && result.Stdout == "early\n", result, "a time-out")
		r.Sh("flock -n held true")
	}},
	{"cancelling gives a result and an error", func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		cmd := r.shell(lingerer + "echo up; wait")
		cmd.Stdout = onOutput(cancel)
		result, err := r.try(ctx, cmd)
		if !errors.Is(err, context.Canceled) || result == nil || result.Status != cordon.StatusCanceled {
			r.Fatalf("got %+v and %v", result, err)
		}
		r.Sh("flock -n held true")
	}},
	{"a signal is forwarded, then enforced", func(r *rig) {
		terminate := func(trap string, grace time.Duration) *cordon.Result {
			signals := make(chan os.Signal, 1)
			cmd := r.shell("trap '" + trap + "' TERM; echo up; sleep 600 & wait")
			cmd.Signals, cmd.Stdout, r.policy.Limits.Grace = signals, onOutput(func() { signals <- syscall.SIGTERM }), grace
			return r.run(cmd)
		}
		result := terminate("exit 7", time.Minute)
		r.expect(result.ExitCode == 7, result, "the trap's status")
		result = terminate("", 100*time.Millisecond)
		r.expect(result.Signal == "SIGKILL", result, "SIGKILL")
	}},
	{"the memory limit is named", func(r *rig) {
		const hog = `x=$(head -c 100000000 /dev/zero | tr '\0' a); `
		r.works(hog)
		r.policy.Limits = cordon.Limits{Memory: 32 << 20, Timeout: time.Minute}
		result := r.run(r.shell(hog + "sleep 600; true"))
		r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == cordon.LimitMemory, result, "the memory limit")
	}},
	{"the process limit is named", func(r *rig) {
		const crowd = "for i in $(seq 30); do sleep 600 & done; "
		r.works(crowd)
		r.policy.Limits = cordon.Limits{MaxProcs: 10, Timeout: time.Minute}
		result := r.run(r.shell(crowd + "wait"))
		r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == cordon.LimitProcesses, result, "the process limit")
	}},
	{"long output keeps its head and its tail", func(r *rig) {
		r.policy.Limits.MaxOutput = 1024
		result := r.works("seq 200000")
		r.expect(result.Truncated && len(result.Stdout) <= 1024 && strings.HasPrefix(result.Stdout, "1\n2\n") &&
			strings.HasSuffix(result.Stdout, "\n200000\n"), result, "both ends")
		result = r.works("seq 10")
		r.expect(!result.Truncated, result, "all of short output")
	}},
	{"the output limit is named", func(r *rig) {
		r.policy.Limits.MaxTotalOutput = 4096
		r.works("head -c 4096 /dev/zero")
		result := r.run(r.shell("head -c 100000000 /dev/zero"))
		r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == cordon.LimitOutput && len(result.Stdout) == 4096, result, "the output limit")
	}},
}
