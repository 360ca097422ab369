package broker

import (
	"errors"
	"runtime"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// fchmodAsUnnamed calls fchmod on a thread under a filter, and has changeUnnamed answer it.
func fchmodAsUnnamed(t *testing.T, fd int, mode uint32) error {
	t.Helper()
	listeners, outcome := make(chan int), make(chan error, 1)
	go func() {
		runtime.LockOSThread() // never unlocked, so nothing else runs under the filter
		err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)
		listener, listenErr := seccomp.Compile([]seccomp.Rule{notify.Rule(unix.SYS_FCHMOD)}).Listen()
		if err != nil || listenErr != nil {
			t.Error(err, listenErr)
			close(listeners)
			return
		}
		listeners <- listener
		outcome <- unix.Fchmod(fd, mode)
	}()
	listener, ok := <-listeners
	if !ok {
		t.FailNow()
	}
	defer unix.Close(listener)
	r := &request{from: seccomp.Listener(listener), listener: seccomp.Listener(listener)}
	var call seccomp.Call
	fixture.Must(t, seccomp.NewReceiver(r.listener).Await(&call))
	r.Reset(call, new(notify.Cache))
	a, _ := new(landlockFiles).changeUnnamed(r)
	if a == proceed {
		t.Error("the call is left to the kernel")
	}
	reply(r.listener, call.ID, a)
	return <-outcome
}

func TestOnlyAPipeWithNoNameHasItsModeChangedByDescriptor(t *testing.T) {
	var pipe [2]int
	fixture.Must(t, unix.Pipe2(pipe[:], unix.O_CLOEXEC))
	defer unix.Close(pipe[0])
	defer unix.Close(pipe[1])
	path := fixture.Temp(t) + "/fifo"
	fixture.Must(t, unix.Mkfifo(path, 0o600))
	named, err := unix.Open(path, unix.O_RDWR|unix.O_CLOEXEC, 0)
	fixture.Must(t, err)
	defer unix.Close(named)

	for _, c := range []struct {
		fd   int
		err  error
		mode uint32
	}{{pipe[0], nil, 0o400}, {named, unix.EPERM, 0o600}} {
		err := fchmodAsUnnamed(t, c.fd, 0o400)
		var stat unix.Stat_t
		fixture.Must(t, unix.Fstat(c.fd, &stat))
		if !errors.Is(err, c.err) || stat.Mode&0o777 != c.mode {
			t.Errorf("got %v and mode %o, want %v and %o", err, stat.Mode&0o777, c.err, c.mode)
		}
	}
}
