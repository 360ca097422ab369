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
		s.streams.Stdout, s.streams.Stderr, s.streams.Terminal = os.Stdout, os.Stderr, true
		// After 2>&1, one pipe keeps the order in which the two were written.
		out, outErr := os.Stdout.Stat()
		errs, errsErr := os.Stderr.Stat()
		if outErr == nil && errsErr == nil && os.SameFile(out, errs) && out.Mode()&os.ModeDevice == 0 {
			s.streams.Stderr = os.Stdout
		}
	}
	return s
}
