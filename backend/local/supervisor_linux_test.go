package local

import (
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
)

func TestASupervisorThatCannotSeeEndsItsRun(t *testing.T) {
	r := newRig(t)
	for range 2 {
		result, err := r.try(r.command(holder + `prlimit --pid $PPID --nofile=0:0; sleep 60; touch outlived`))
		if r.Sh("rm holding; test ! -e outlived"); err == nil || !strings.Contains(err.Error(), "killed") || r.held() {
			t.Errorf("in %q: got %+v and %v", r.policy.Sandbox, result, err)
		}
		if r.policy.Sandbox == "" {
			r.lasting(cordon.Sandbox{})
		}
	}
	r.works("true")
}

func TestLaterRunsDoNotUseUpAnEarlierOnesProcesses(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	r.policy.Limits.MaxProcs = 10
	r.leave("small", `mkfifo /tmp/cue; py 'open("/tmp/cue").read(); os.fork() or print("forked")' &`)
	r.policy.Limits.MaxProcs = 0
	r.leave("many", `for i in $(seq 80); do sleep 600 & done; echo >/tmp/cue`)
	if b := r.awaitBackground("small", func(b cordon.Background) bool { return !b.Running }); b.Output != "forked\n" {
		t.Errorf("got %+v", b)
	}
}

func TestAProcessThatAnIdleRunStartsLateIsCounted(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	r.policy.Limits.MaxProcs = 10
	r.leave("late", `(sleep 1; for i in $(seq 20); do sleep 600 & done; wait) &`)
	if b := r.awaitBackground("late", func(b cordon.Background) bool { return !b.Running }); b.Limit != cordon.LimitProcesses {
		t.Errorf("got %+v", b)
	}
}

// The command stops the next process to be made, which may be before its exec.
func TestStoppingASupervisorAsItStartsEndsEveryProcess(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	for range 5 {
		r.leave("stopper", `mkfifo /tmp/cue; py '
open("/tmp/cue").read()
first = int(open("/proc/loadavg").read().split()[-1]) + 1
open("stopping", "w").close()
while True:
    for pid in range(first, first + 3):
        try: os.kill(pid, 19)
        except OSError: pass' &`)
		r.Sh("echo >" + r.State + "/sandboxes/dev/private/tmp/cue; rm " + r.State + "/sandboxes/dev/private/tmp/cue")
		r.awaitFile("stopping")
		_, _ = r.try(r.command("sleep 60"))
		r.awaitBackground("stopper", func(b cordon.Background) bool { return !b.Running })
		r.Sh("rm stopping")
	}
	r.works("true")
}
