package initproc

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"

	"golang.org/x/sys/unix"
)

func TestCaughtSignalsEndNothingAndDoNotPassOn(t *testing.T) {
	const variable = "CORDON_TEST_CATCH"
	if os.Getenv(variable) != "" {
		raiseAll()
		return
	}
	child := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), variable+"=1")
	out, err := child.CombinedOutput()
	if err != nil || !strings.Contains(string(out), "SigIgn:\t0000000000000000") {
		t.Errorf("%v: %s", err, out)
	}
}

// raiseAll then prints what a command would find ignored.
func raiseAll() {
	catchSignals()
	runtime.LockOSThread()
	for n := unix.Signal(1); n <= lastSignal; n++ {
		if n != unix.SIGKILL && n != unix.SIGSTOP && !runtimeNeeds(n) {
			_ = unix.Tgkill(os.Getpid(), unix.Gettid(), n)
		}
	}
	out, err := exec.Command("grep", "SigIgn", "/proc/self/status").Output()
	fmt.Println(string(out), err)
}
