package cli

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/cordon-run/cordon"
)

// A session is this process's streams and signals, as lent to a command.
type session struct{ streams cordon.Command }

func newSession(captured bool) *session {
	signals := make(chan os.Signal, 8)
	s := &session{streams: cordon.Command{Stdin: os.Stdin, Signals: signals}}
	// Each signal costs a round trip to a thread, so this runs beside the set-up.
	// One that comes sooner ends this process, and the sandbox with it.
	go func() {
		for _, s := range forwarded {
			if !signal.Ignored(s) { // as under nohup
				signal.Notify(signals, s)
			}
		}
		// A closed pipe must end the command, not the process that records it.
		signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	}()
	if !captured {
		s.streams.Stdout = os.Stdout
		s.streams.Stderr = os.Stderr
		s.streams.Terminal = true
		// After 2>&1, one pipe keeps the order in which the two were written.
		if outputsAreMerged() {
			s.streams.Stderr = os.Stdout
		}
	}
	return s
}

// outputsAreMerged reports whether standard output and standard error are one file or pipe.
func outputsAreMerged() bool {
	stdout, err := os.Stdout.Stat()
	if err != nil {
		return false
	}
	stderr, err := os.Stderr.Stat()
	if err != nil {
		return false
	}
	return os.SameFile(stdout, stderr) && stdout.Mode()&os.ModeDevice == 0
}
