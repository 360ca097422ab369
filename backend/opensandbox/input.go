package opensandbox

import (
	"context"
	"fmt"
	"io"
	"os"
	"syscall"
	"time"

	"golang.org/x/term"

	"github.com/cordon-run/cordon"
)

const maxInput = 64 << 20

// readInput reads all of it ahead, as the daemon gives a command none. A terminal counts as empty.
func (r *run) readInput(ctx context.Context) ([]byte, error) {
	if r.cmd.Stdin == nil || isTerminal(r.cmd.Stdin) {
		return nil, nil
	}
	var (
		data []byte
		err  error
	)
	done := make(chan struct{})
	go func() {
		defer close(done)
		data, err = io.ReadAll(io.LimitReader(r.cmd.Stdin, maxInput+1))
	}()
	select {
	case <-done:
	case <-ctx.Done():
		return nil, ctx.Err()
	case <-time.After(r.limits.Timeout):
		return nil, cordon.GateArguments.Refuse("close it, or add </dev/null",
			"standard input has not ended after %v, and the opensandbox backend needs all of it first", r.limits.Timeout)
	}
	switch {
	case err != nil:
		return nil, fmt.Errorf("read standard input: %w", err)
	case len(data) > maxInput:
		return nil, cordon.GateArguments.Refuse("put it in a file in the workspace",
			"the opensandbox backend takes at most 64 MiB of standard input")
	case r.cmd.InputCopy != nil:
		_, _ = r.cmd.InputCopy.Write(data) // the copy is no reason not to run
	}
	return data, nil
}

// isTerminal does without Fd, which would make the file a blocking one.
func isTerminal(input io.Reader) (is bool) {
	if file, ok := input.(*os.File); ok {
		if raw, err := file.SyscallConn(); err == nil {
			_ = raw.Control(func(fd uintptr) { is = term.IsTerminal(int(fd)) })
		}
	}
	return is
}

// endings names the signals that ask a command to end. None can be passed on, so these kill the sandbox.
var endings = map[syscall.Signal]string{
	syscall.SIGHUP:  "SIGHUP",
	syscall.SIGINT:  "SIGINT",
	syscall.SIGQUIT: "SIGQUIT",
	syscall.SIGTERM: "SIGTERM",
}

// untilSignal returns a context that one of the endings cancels. stop returns that signal, or zero.
func untilSignal(ctx context.Context, signals <-chan os.Signal) (_ context.Context, stop func() syscall.Signal) {
	ctx, cancel := context.WithCancel(ctx)
	came := make(chan syscall.Signal, 1)
	go func() {
		defer close(came)
		for {
			select {
			case <-ctx.Done():
				return
			case signal, open := <-signals:
				if number, _ := signal.(syscall.Signal); endings[number] != "" {
					came <- number
					cancel()
					return
				} else if !open {
					return
				}
			}
		}
	}()
	return ctx, func() syscall.Signal {
		cancel()
		return <-came
	}
}
