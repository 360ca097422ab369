package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"strconv"
	"strings"
	"syscall"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/runner"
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

// elevation asks at the terminal.
func (s *session) elevation(run string) runner.Elevation {
	c := s.streams
	return runner.Elevation{
		Run: run, Approve: s.ask, By: approver("terminal"),
		Stdin: c.Stdin, Stdout: c.Stdout, Stderr: c.Stderr, Terminal: c.Terminal, Signals: c.Signals,
	}
}

func canAsk() bool { return isTerminal(os.Stdin) && isTerminal(os.Stderr) && inForeground() }

func approver(how string) string {
	name := strconv.Itoa(os.Getuid())
	if account, err := user.Current(); err == nil {
		name = account.Username
	}
	return name + " (" + how + ")"
}

// ask shows a proposal and waits for a yes.
func (s *session) ask(_ context.Context, proposal runner.Proposal) (bool, error) {
	if os.Getenv("TERM") != "dumb" {
		// The command wrote to this terminal. End any open sequence, and reset what
		// could hide the prompt: attributes, character sets, margins and wrapping.
		fmt.Fprint(os.Stderr, "\x18\x1b\\\x1b[!p\x1b[?7h\x1b[0m\x0f\x1b(B")
	}
	describeProposal(proposal)
	// What was typed, or what the command made the terminal type, is no answer.
	discardInput()
	fmt.Fprint(os.Stderr, paint(os.Stderr, bold, question(proposal)))
	answer := make(chan string, 1)
	go func() {
		line := make([]byte, 256)
		n, _ := os.Stdin.Read(line)
		answer <- strings.ToLower(strings.TrimSpace(string(line[:n])))
	}()
	select {
	case text := <-answer:
		return text == "y" || text == "yes", nil
	case <-s.streams.Signals:
		fmt.Fprintln(os.Stderr)
		return false, nil
	}
}
