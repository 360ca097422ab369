package initproc

import (
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/selfexec"
)

func TestEveryThreadGetsExactlyTheCallersCPUs(t *testing.T) {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	own := selfexec.ThreadCPUs(0)
	defer restoreAllThreads(own)
	var one selfexec.CPUs
	for i, word := range own {
		if word != 0 {
			one[i] = word & -word
			break
		}
	}
	for _, step := range []struct{ given, want selfexec.CPUs }{{one, one}, {selfexec.CPUs{}, one}, {own, own}} {
		done := make(chan struct{})
		go func() {
			defer close(done)
			restoreAllThreads(step.given) // from another thread
		}()
		<-done
		if got := selfexec.ThreadCPUs(unix.Gettid()); got != step.want {
			t.Errorf("given %x, a thread has %x and not %x", step.given, got, step.want)
		}
	}
}
