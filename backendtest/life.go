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

// waiter prints a line and waits. gone checks that nothing of it is left, where this host can tell.
func (r *rig) waiter(line string) (script string, gone func()) {
	if !r.has(HostFiles) || !r.has(Programs) || !r.has(Descendants) {
		return "echo " + line + "; sleep 600", func() {}
	}
	return lingerer + "echo " + line + "; wait", func() { r.Sh("flock -n held true") }
}

var lifeTests = []test{
	{"no descendant outlives the run", needs(HostFiles, Programs, Descendants), func(r *rig) {
		r.works(lingerer + "! flock -n held true")
		r.Sh("flock -n held true")
	}},
	{"a time-out keeps the output so far", nil, func(r *rig) {
		r.policy.Limits = cordon.Limits{Timeout: 2 * time.Second, Grace: 100 * time.Millisecond}
		script, gone := r.waiter("early")
		result := r.run(r.shell("trap '' TERM; " + script))
		// An emulated machine may not get as far as the output in that time.
		for result.Status == cordon.StatusTimedOut && result.Stdout == "" && r.policy.Limits.Timeout < 30*time.Second {
			r.policy.Limits.Timeout *= 4
			result = r.run(r.shell("trap '' TERM; " + script))
		}
		r.expect(result.Status == cordon.StatusTimedOut && result.ExitCode == 124 && result.Stdout == "early\n",
			result, "a time-out")
		gone()
	}},
	{"cancelling gives a result and an error", nil, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		defer cancel()
		script, gone := r.waiter("up")
		cmd := r.shell(script)
		cmd.Stdout = onOutput(cancel)
		result, err := r.try(ctx, cmd)
		if !errors.Is(err, context.Canceled) || result == nil || result.Status != cordon.StatusCanceled {
			r.Fatalf("got %+v and %v", result, err)
		}
		gone()
	}},
	{"a signal is forwarded, then enforced", needs(Signals), func(r *rig) {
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
	{"the memory limit is named", needs(MemoryLimit), func(r *rig) {
		const hog = `x=$(head -c 100000000 /dev/zero | tr '\0' a); `
		r.works(hog)
		r.policy.Limits = cordon.Limits{Memory: 32 << 20, Timeout: time.Minute}
		result := r.run(r.shell(hog + "sleep 600; true"))
		r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == cordon.LimitMemory,
			result, "the memory limit")
	}},
	{"the process limit is named", needs(ProcessLimit), func(r *rig) {
		const crowd = "for i in $(seq 30); do sleep 600 & done; "
		r.works(crowd)
		r.policy.Limits = cordon.Limits{MaxProcs: 10, Timeout: time.Minute}
		result := r.run(r.shell(crowd + "wait"))
		r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == cordon.LimitProcesses,
			result, "the process limit")
	}},
	{"long output keeps its head and its tail", nil, func(r *rig) {
		r.policy.Limits.MaxOutput = 1024
		result := r.works("seq 20000")
		r.expect(result.Truncated && len(result.Stdout) <= 1024, result, "output cut to the limit")
		r.expect(strings.HasPrefix(result.Stdout, "1\n2\n") && strings.HasSuffix(result.Stdout, "\n20000\n"),
			result, "both ends")
		result = r.works("seq 10")
		r.expect(!result.Truncated, result, "all of short output")
	}},
	{"the output limit is named", nil, func(r *rig) {
		r.policy.Limits.MaxTotalOutput = 4096
		r.Write("$WS/fits", strings.Repeat("seven b\n", 512))
		r.works("cat fits")
		result := r.run(r.shell("while cat fits; do :; done"))
		r.expect(result.Status == cordon.StatusLimitExceeded && result.Limit == cordon.LimitOutput,
			result, "the output limit")
		r.expect(len(result.Stdout) == 4096, result, "the output up to the limit")
	}},
}
