package worker

import (
	"context"
	"io"
	"os"
	"syscall"
)

var signalNames = map[os.Signal]string{
	syscall.SIGHUP:  "SIGHUP",
	syscall.SIGINT:  "SIGINT",
	syscall.SIGQUIT: "SIGQUIT",
	syscall.SIGKILL: "SIGKILL",
	syscall.SIGTERM: "SIGTERM",
}

func signalName(signal os.Signal) string { return signalNames[signal] }

func signalNamed(name string) os.Signal {
	for signal, its := range signalNames {
		if its == name {
			return signal
		}
	}
	return nil
}

func stoppable(context.Context, *os.File) io.ReadCloser { return nil }
