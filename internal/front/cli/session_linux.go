package cli

import (
	"context"
	"os"

	"golang.org/x/sys/unix"
)

var forwarded = []os.Signal{unix.SIGINT, unix.SIGTERM, unix.SIGHUP, unix.SIGQUIT, unix.SIGUSR1, unix.SIGUSR2}

func inForeground() bool {
	group, err := unix.IoctlGetUint32(unix.Stdin, unix.TIOCGPGRP)
	return err != nil || int(group) == unix.Getpgrp()
}

func discardInput() { _ = unix.IoctlSetInt(unix.Stdin, unix.TCFLSH, unix.TCIFLUSH) }

// readLine returns what is typed, or nothing once ctx has ended. It leaves no
// read behind that would take the command's next keys.
func readLine(ctx context.Context) string {
	for ctx.Err() == nil {
		if n, _ := unix.Poll([]unix.PollFd{{Fd: int32(unix.Stdin), Events: unix.POLLIN}}, 25); n > 0 {
			line := make([]byte, 4096)
			n, _ = unix.Read(unix.Stdin, line)
			return string(line[:max(n, 0)])
		}
	}
	return ""
}
