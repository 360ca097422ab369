//go:build unix

package seatbeltrun

import (
	"context"
	"os"
	"os/exec"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
)

// A life follows a command from its start to its end.
type life struct {
	child   *exec.Cmd
	streams *streams
	limits  cordon.Limits
	signals <-chan os.Signal
	// cause is set once Cordon has decided to end the command.
	cause cordon.Status
	// ending is set once it has been told to end, by Cordon or by a signal.
	ending bool
}

func (l *life) await(ctx context.Context) error {
	ended := make(chan error, 1)
	go func() { ended <- l.child.Wait() }()
	var up, grace <-chan time.Time
	if l.limits.Timeout > 0 {
		up = time.After(l.limits.Timeout)
	}
	for canceled, overflow := ctx.Done(), l.streams.Overflow; ; {
		select {
		case err := <-ended:
			if l.endGroup(); l.child.ProcessState == nil {
				return err
			}
			return nil
		case signal, open := <-l.signals:
			if number, ok := l.note(signal, open); ok {
				_ = l.signalGroup(number) // the command may just have ended
			}
		case <-up:
			l.end(cordon.StatusTimedOut, unix.SIGTERM)
		case <-canceled:
			canceled = nil
			l.end(cordon.StatusCanceled, unix.SIGTERM)
		case <-overflow:
			overflow = nil
			l.end(cordon.StatusLimitExceeded, unix.SIGKILL)
		case <-grace:
			_ = l.signalGroup(unix.SIGKILL)
		}
		if l.ending && grace == nil {
			grace = time.After(l.limits.Grace)
		}
	}
}

// note takes in what came from the caller's channel of signals.
func (l *life) note(signal os.Signal, open bool) (unix.Signal, bool) {
	if !open {
		l.signals = nil
	}
	number, ok := signal.(unix.Signal)
	l.ending = l.ending || number == unix.SIGTERM || number == unix.SIGINT || number == unix.SIGHUP || number == unix.SIGQUIT
	return number, ok
}

func (l *life) signalGroup(signal unix.Signal) error { return unix.Kill(-l.child.Process.Pid, signal) }

func (l *life) end(cause cordon.Status, signal unix.Signal) {
	if l.ending = true; l.cause == "" {
		l.cause = cause
	}
	_ = l.signalGroup(signal)
}

// endGroup kills until nothing is left, since one signal can miss a process that is being forked.
func (l *life) endGroup() {
	for limit := time.Now().Add(time.Second); l.signalGroup(unix.SIGKILL) == nil && time.Now().Before(limit); {
		time.Sleep(time.Millisecond)
	}
}

// drain waits for a slow reader of the output, but not for ever once the run has been told to end.
func (l *life) drain(ctx context.Context) {
	var grace <-chan time.Time
	for drained, canceled := l.streams.drain(), ctx.Done(); ; {
		if l.ending && grace == nil {
			grace = time.After(l.limits.Grace)
		}
		select {
		case <-drained:
			return
		case <-grace:
			return
		case <-canceled:
			canceled, l.ending = nil, true
		case signal, open := <-l.signals:
			l.note(signal, open)
		}
	}
}

func (l *life) conclude(result *cordon.Result) {
	status := l.child.ProcessState.Sys().(syscall.WaitStatus)
	result.Status, result.ExitCode = cordon.StatusExited, status.ExitStatus()
	if status.Signaled() {
		result.Status, result.ExitCode, result.Signal = cordon.StatusSignaled, 128+int(status.Signal()), unix.SignalName(status.Signal())
	}
	switch {
	case l.cause == cordon.StatusTimedOut:
		result.Status, result.ExitCode = l.cause, 124
	case l.cause == cordon.StatusCanceled:
		result.Status = l.cause
	case l.streams.Overflowed():
		// The same whether or not the command got to exit before it was killed.
		result.Status, result.Limit, result.ExitCode = cordon.StatusLimitExceeded, cordon.LimitOutput, 128+int(unix.SIGKILL)
	}
}
