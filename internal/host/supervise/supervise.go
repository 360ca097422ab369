//go:build unix

package supervise

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/capture"
)

// A Life is for one goroutine, which calls Await, Drain and Conclude in turn.
type Life struct {
	// Send signals the command, or all of its processes.
	Send func(signal unix.Signal, all bool)
	// Signals are the caller's, to be passed on.
	Signals <-chan os.Signal
	Output  *capture.Output
	Grace   time.Duration
	// TimedOut is nil if there is no timeout.
	TimedOut <-chan time.Time
	// Stopped says when the command is suspended, and OnStop is then called. Both may be nil.
	Stopped <-chan struct{}
	OnStop  func()
	// OnGrace, if not nil, is called when the running command's grace begins.
	OnGrace func()
	// SurvivesSignals leaves it to the command whether a signal ends it.
	SurvivesSignals bool

	cause  cordon.Status
	ending bool
}

// Cut reports whether Cordon decided to end the command.
func (l *Life) Cut() bool { return l.cause != "" }

// Ending reports whether the command was told to end, by Cordon or by a signal.
func (l *Life) Ending() bool { return l.ending }

// AsksToEnd is true of a signal that starts the grace.
func AsksToEnd(signal os.Signal) bool {
	switch signal {
	case unix.SIGTERM, unix.SIGINT, unix.SIGHUP, unix.SIGQUIT:
		return true
	}
	return false
}

// Await returns when the command has ended.
func (l *Life) Await(ctx context.Context, ended <-chan struct{}) {
	var grace <-chan time.Time
	for canceled, overflow := ctx.Done(), l.Output.Overflow; ; {
		select {
		case <-ended:
			return
		case <-l.Stopped:
			l.OnStop()
		case signal, open := <-l.Signals:
			if !l.SurvivesSignals || !open {
				l.note(signal, open)
			}
			if number, ok := signal.(unix.Signal); ok {
				l.Send(number, false)
			}
		case <-l.TimedOut:
			l.end(cordon.StatusTimedOut, unix.SIGTERM)
		case <-canceled:
			canceled = nil
			l.end(cordon.StatusCanceled, unix.SIGTERM)
		case <-overflow:
			overflow = nil
			l.end(cordon.StatusLimitExceeded, unix.SIGKILL)
		case <-grace:
			l.Send(unix.SIGKILL, true)
		}
		if l.ending && grace == nil {
			grace = time.After(l.Grace)
			if l.OnGrace != nil {
				l.OnGrace()
			}
		}
	}
}

func (l *Life) note(signal os.Signal, open bool) {
	l.ending = l.ending || AsksToEnd(signal)
	if !open {
		l.Signals = nil
	}
}

func (l *Life) end(cause cordon.Status, signal unix.Signal) {
	l.ending = true
	if l.cause == "" {
		l.cause = cause
	}
	l.Send(signal, true)
}

// Drain waits for a slow reader of the output, but not for ever once the run has been told to end.
func (l *Life) Drain(ctx context.Context, drained <-chan struct{}) {
	var grace <-chan time.Time
	for canceled := ctx.Done(); ; {
		if l.ending && grace == nil {
			grace = time.After(l.Grace)
		}
		select {
		case <-drained:
			return
		case <-grace:
			return
		case <-canceled:
			canceled, l.ending = nil, true
		case signal, open := <-l.Signals:
			l.note(signal, open)
		}
	}
}

// Conclude sets how the run ended. exceeded is a limit that the backend saw broken, or is empty.
func (l *Life) Conclude(result *cordon.Result, status unix.WaitStatus, exceeded cordon.Limit) {
	result.Status, result.ExitCode = cordon.StatusExited, status.ExitStatus()
	if status.Signaled() {
		result.Status = cordon.StatusSignaled
		result.ExitCode = 128 + int(status.Signal())
		result.Signal = unix.SignalName(status.Signal())
	}
	switch {
	case l.cause == cordon.StatusTimedOut:
		result.Status, result.ExitCode = l.cause, 124
	case l.cause == cordon.StatusCanceled:
		result.Status = l.cause
	case exceeded != "":
		result.Limit = exceeded
	case l.Output.Overflowed():
		result.Limit = cordon.LimitOutput
	}
	// The same whether or not the command got to exit before it was killed.
	if result.Limit != "" {
		result.Status, result.ExitCode = cordon.StatusLimitExceeded, 128+int(unix.SIGKILL)
	}
}
