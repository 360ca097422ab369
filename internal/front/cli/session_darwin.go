package cli

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

var forwarded = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2}

func inForeground() bool {
	group, err := unix.IoctlGetInt(unix.Stdin, unix.TIOCGPGRP)
	return err != nil || group == unix.Getpgrp()
}

func discardInput() { _ = unix.IoctlSetPointerInt(unix.Stdin, unix.TIOCFLUSH, unix.TCIFLUSH) }

// readLine returns what is typed, or nothing once ctx has ended. It selects, as
// poll does not work on macOS's devices.
func readLine(ctx context.Context) string {
	for ctx.Err() == nil {
		var waiting unix.FdSet
		waiting.Set(unix.Stdin)
		if n, _ := unix.Select(unix.Stdin+1, &waiting, nil, nil, &unix.Timeval{Usec: 25000}); n > 0 {
			line := make([]byte, 4096)
			n, _ = unix.Read(unix.Stdin, line)
			return string(line[:max(n, 0)])
		}
	}
	return ""
}
