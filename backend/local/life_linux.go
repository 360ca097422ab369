package local

import (
	"context"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/sandboxinit"
)

// A life follows a command from its start to its end.
type life struct {
	*run
	// cause is set once Cordon has decided to end the command.
	cause cordon.Status
	// ending is set once it has been told to end, by Cordon or by a signal.
	ending     bool
	clock      *clock
	stopAsking func()
}

// asker stops the clock and lends the terminal around each question, for as long as asking lasts.
func (l *life) asker(asking context.Context, ask asker) asker {
	if ask == nil {
		return nil
	}
	return func(wanted context.Context, question cordon.Question) cordon.Grant {
		ctx, cancel := context.WithCancel(asking)
		defer cancel()
		defer context.AfterFunc(wanted, cancel)()
		defer l.clock.pause()()
		defer l.streams.Lend()()
		if grant := ask(ctx, question); asking.Err() == nil {
			return grant
		}
		return cordon.Grant{}
	}
}

// await returns when the command is gone.
func (l *life) await(ctx context.Context) {
	var grace <-chan time.Time
	stopped, ended := l.inside.events()
	canceled, overflow, signals := ctx.Done(), l.streams.Overflow, l.cmd.Signals
	for {
		select {
		case <-ended:
			return
		case <-stopped:
			if l.streams.Suspend() {
				l.inside.signal(unix.SIGCONT, false)
			}
		case signal, open := <-signals:
			if !open {
				signals = nil
			}
			l.forward(signal)
		case <-l.clock.up:
			l.end(cordon.StatusTimedOut, unix.SIGTERM)
		case <-canceled:
			canceled = nil
			l.end(cordon.StatusCanceled, unix.SIGTERM)
		case <-overflow:
			overflow = nil
			l.end(cordon.StatusLimitExceeded, unix.SIGKILL)
		case <-grace:
			l.inside.signal(unix.SIGKILL, true)
		}
		if l.ending && grace == nil {
			grace = time.After(l.limits.Grace)
			l.stopAsking() // a waiting call keeps its process from handling the signal
		}
	}
}

func asksToEnd(signal os.Signal) bool {
	return signal == unix.SIGTERM || signal == unix.SIGINT || signal == unix.SIGHUP || signal == unix.SIGQUIT
}

func (l *life) forward(signal os.Signal) {
	if number, ok := signal.(unix.Signal); ok {
		l.inside.signal(number, false)
		l.ending = l.ending || asksToEnd(signal)
	}
}

func (l *life) end(cause cordon.Status, signal unix.Signal) {
	if l.ending = true; l.cause == "" {
		l.cause = cause
	}
	l.inside.signal(signal, true)
}

// drain waits for a slow reader of the output, but not for ever once the run
// has been told to end.
func (l *life) drain(ctx context.Context) {
	drained, canceled, signals := l.streams.Drain(), ctx.Done(), l.cmd.Signals
	var grace <-chan time.Time
	for {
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
		case signal, open := <-signals:
			if l.ending = l.ending || asksToEnd(signal); !open {
				signals = nil
			}
		}
	}
}

func (l *life) conclude(result *cordon.Result, exit sandboxinit.Exit) {
	result.Status, result.ExitCode = cordon.StatusExited, exit.Status.ExitStatus()
	if exit.Status.Signaled() {
		signal := exit.Status.Signal()
		result.Status, result.ExitCode, result.Signal = cordon.StatusSignaled, 128+int(signal), unix.SignalName(signal)
	}
	overflowed := false
	select {
	case <-l.streams.Overflow:
		overflowed = true
	default:
	}
	switch {
	case l.cause == cordon.StatusTimedOut:
		result.Status, result.ExitCode = l.cause, 124
	case l.cause == cordon.StatusCanceled:
		result.Status = l.cause
	case limitOf(exit) != "":
		result.Limit = limitOf(exit)
	case overflowed:
		result.Limit = cordon.LimitOutput
	}
	// The same whether or not the command got to exit before it was killed.
	if result.Limit != "" {
		result.Status, result.ExitCode = cordon.StatusLimitExceeded, 128+int(unix.SIGKILL)
	}
}

func limitOf(exit sandboxinit.Exit) cordon.Limit {
	switch {
	case exit.OverMemory:
		return cordon.LimitMemory
	case exit.OverProcs:
		return cordon.LimitProcesses
	}
	return ""
}
