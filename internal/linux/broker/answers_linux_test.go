package broker

import (
	"errors"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// startListened starts a script whose every sync waits for the listener.
func startListened(t *testing.T, script string) (*exec.Cmd, seccomp.Listener) {
	t.Helper()
	cmd := exec.Command("/usr/bin/python3", "-IS", "-c", script)
	listener, started := -1, make(chan error)
	go func() {
		runtime.LockOSThread() // never unlocked, so the filter ends with this function
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		if err == nil {
			listener, err = seccomp.Compile([]seccomp.Rule{notify.Rule(unix.SYS_SYNC)}).Listen()
		}
		started <- errors.Join(err, cmd.Start())
	}()
	fixture.Must(t, <-started)
	t.Cleanup(func() { _ = unix.Close(listener) })
	return cmd, seccomp.Listener(listener)
}

func TestOnlyACallerThatExpectsSignalsIsMadeToIgnoreThem(t *testing.T) {
	for handled, state := range map[string]string{"SIGCHLD": "D", "SIGTERM": "S"} {
		cmd, listener := startListened(t, `import os, signal
signal.signal(signal.`+handled+`, print)
before = os.listdir("/proc/self/fd"); os.sync(); assert os.listdir("/proc/self/fd") == before`)
		var call seccomp.Call
		fixture.Must(t, seccomp.NewReceiver(listener).Await(&call))
		r := &request{listener: listener}
		r.Reset(call, new(notify.Cache))

		answers := &sureAnswers{offered: int(listener), atRisk: map[int32]bool{}}
		answers.prepare(r)
		fixture.Await(t, "the state "+state+" with a handler for "+handled, func() bool {
			status, _ := os.ReadFile(r.Caller().Proc("status"))
			return strings.Contains(string(status), "State:\t"+state)
		})
		listener.Return(call.ID, 0)
		fixture.Must(t, cmd.Wait())
	}
}
