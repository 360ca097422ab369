package local

import (
	"context"
	"errors"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/stdio"
)

type asker = func(context.Context, cordon.Question) cordon.Grant

// An enclosure is a cell: in this process, or in the keeper of a lasting sandbox.
type enclosure interface {
	build(state string, streams []int) (terminal int, err error)
	// start lets the command run. ask may be nil.
	start(ask asker) error
	signal(signal unix.Signal, all bool)
	// events say when the command is suspended, and when it has ended.
	events() (stopped, ended <-chan struct{})
	// report is for once it has ended. What it sent goes out until flushing ends.
	report(flushing context.Context) (*cordon.Result, initproc.Exit, error)
	// handOver passes on the output of the processes that it left running.
	handOver(outputs []int) error
	close() error
}

// A run is the caller's side of a command: its streams, its signals and its clock.
type run struct {
	cmd     cordon.Command
	limits  cordon.Limits
	streams *stdio.Streams
	inside  enclosure

	started bool
	closing sync.Once
}

func (r *run) Run(ctx context.Context) (*cordon.Result, error) { return r.RunAsking(ctx, nil) }

func (r *run) RunAsking(ctx context.Context, ask asker) (*cordon.Result, error) {
	if r.started {
		return nil, errors.New("a prepared command runs only once")
	}
	r.started = true
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	clock := startClock(r.limits.Timeout)
	began := time.Now()
	r.streams.Start()
	if err := r.inside.start(r.pausing(asking, clock, ask)); err != nil {
		r.streams.Finish(&cordon.Result{})
		return nil, err
	}
	life := r.await(ctx, clock, stopAsking)
	wall := time.Since(began)

	stopAsking()
	flushing, stopFlushing := context.WithCancel(ctx)
	if life.Ending() {
		stopFlushing()
	}
	result, exit, err := r.inside.report(flushing)
	stopFlushing()
	life.Drain(ctx, r.streams.Drain())
	if r.streams.Finish(result); err != nil {
		return nil, err
	}
	result.Usage = cordon.Usage{WallMS: wall.Milliseconds(), CPUMS: exit.CPU.Milliseconds(), MaxRSSBytes: exit.MaxRSS}
	life.Conclude(result, exit.Status, limitOf(exit))
	if result.Left == cordon.LeftRunning && (life.Cut() || r.inside.handOver(r.streams.Outputs()) != nil) {
		result.Left = cordon.LeftEnded // by Close
	}
	if result.Status == cordon.StatusCanceled {
		return result, ctx.Err()
	}
	return result, nil
}

func (r *run) Close() (err error) {
	r.closing.Do(func() { err = errors.Join(r.inside.close(), r.streams.Close()) })
	return err
}
