//go:build linux

package main

import (
	"context"
	"os"
	"os/exec"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/kernel/seccomp"
	"github.com/cordon-run/cordon/internal/linux/notify"
)

const floorArgument = "--under-floor"

// floor is no sandbox. It shows what the kernel takes to hand the calls that Cordon observes to another process.
func floor() contender { return prefixed("A listener alone", "/proc/self/exe", floorArgument) }

// underFloor runs a program, and lets each of those calls proceed without a look at it.
func underFloor(ctx context.Context, args []string) error {
	runtime.GOMAXPROCS(2) // the thread that starts the program holds one until its exec is answered
	cmd := exec.CommandContext(ctx, args[0], args[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	listeners := make(chan seccomp.Listener)
	go func() {
		var call seccomp.Call
		listener := <-listeners
		receiver := seccomp.NewReceiver(listener)
		for {
			if receiver.Await(&call) == nil {
				listener.Continue(call.ID)
			}
		}
	}()
	runtime.LockOSThread() // the filter is this thread's, and its children's
	if err := unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); err != nil {
		return err
	}
	fd, err := seccomp.Compile(notify.FilterBesideTripwires(notify.Reads, notify.Copies)).Listen()
	if err != nil {
		return err
	}
	listeners <- seccomp.Listener(fd)
	return cmd.Run()
}
