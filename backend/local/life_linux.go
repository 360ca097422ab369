package local

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/supervise"
	"github.com/cordon-run/cordon/internal/linux/initproc"
)

// pausing stops the clock and lends the terminal around each question, for as long as asking lasts.
func (r *run) pausing(asking context.Context, c *clock, ask asker) asker {
	if ask == nil {
		return nil
	}
	return func(wanted context.Context, question cordon.Question) cordon.Grant {
		ctx, cancel := context.WithCancel(asking)
		defer cancel()
		defer context.AfterFunc(wanted, cancel)()
		defer c.pause()()
		defer r.streams.Lend()()
		if grant := ask(ctx, question); asking.Err() == nil {
			return grant
		}
		return cordon.Grant{}
	}
}

// await returns when the command is gone.
func (r *run) await(ctx context.Context, c *clock, stopAsking func()) *supervise.Life {
	stopped, ended := r.inside.events()
	l := &supervise.Life{
		Send: r.inside.signal, Signals: r.cmd.Signals, Output: r.streams.Output, Grace: r.limits.Grace, TimedOut: c.up,
		Stopped: stopped, OnStop: r.suspend,
		OnGrace: stopAsking, // a waiting call keeps its process from handling the signal
	}
	l.Await(ctx, ended)
	return l
}

func (r *run) suspend() {
	if r.streams.Suspend() {
		r.inside.signal(unix.SIGCONT, false)
	}
}

func limitOf(exit initproc.Exit) cordon.Limit {
	switch {
	case exit.OverMemory:
		return cordon.LimitMemory
	case exit.OverProcs:
		return cordon.LimitProcesses
	}
	return ""
}
