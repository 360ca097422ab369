package local

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/guard"
	"github.com/cordon-run/cordon/internal/observer"
)

func (r *run) Run(ctx context.Context) (*cordon.Result, error) { return r.RunAsking(ctx, nil) }

func (r *run) RunAsking(ctx context.Context, ask func(context.Context, cordon.Question) cordon.Grant) (*cordon.Result, error) {
	if r.started {
		return nil, errors.New("a prepared command runs only once")
	}
	r.started = true
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	keeper := guard.New(r.rules, r.sandbox.Cover)
	config := observer.Config{
		Rules: r.rules, Guard: keeper, Listener: r.boundary.Listener, Scope: r.scope, Quiet: r.policy.Observe == cordon.ObserveOff,
		Root: r.boundary.Root, Network: r.boundary.Network, Temp: r.folders.Temp, Rebind: r.rebind, Connects: r.connects(),
		Gateway: r.gateway, Widen: r.widen,
	}
	asking, stopAsking := context.WithCancel(ctx)
	defer stopAsking()
	life := &life{run: r, stopAsking: stopAsking}
	if ask != nil && r.asks() {
		config.Ask = func(wanted context.Context, question cordon.Question) cordon.Grant {
			ctx, cancel := context.WithCancel(asking)
			defer cancel()
			defer context.AfterFunc(wanted, cancel)()
			defer life.clock.pause()()
			defer r.streams.Lend()()
			return ask(ctx, question)
		}
	}
	watcher, err := observer.New(config)
	if err != nil {
		return nil, err
	}
	r.surveyIfUnobserved(keeper, true)
	life.clock = startClock(r.policy.Limits.Timeout)
	var observing sync.WaitGroup
	if r.scope != observer.Nothing {
		observing.Go(watcher.Serve)
	}

	began := time.Now()
	r.streams.Start()
	r.sandbox.Start()
	life.await(ctx)
	wall := time.Since(began)

	stopAsking()
	r.gateway.Stop()
	observing.Wait()
	r.surveyIfUnobserved(keeper, false)
	result := &cordon.Result{Enforcement: cordon.Enforcement{Backend: "local", Tier: "namespaces", Missing: r.missing}}
	watcher.Report(result, keeper.Finish())
	flushing, stopFlushing := context.WithCancel(ctx)
	if life.ending {
		stopFlushing()
	}
	r.gateway.Finish(flushing, r.policy.Limits.Grace, result)
	stopFlushing()
	life.drain(ctx)
	r.streams.Finish(result)

	exit, err := r.sandbox.Exit()
	if err != nil {
		return nil, err
	}
	result.Usage = cordon.Usage{WallMS: wall.Milliseconds(), CPUMS: exit.CPU.Milliseconds(), MaxRSSBytes: exit.MaxRSS}
	life.conclude(result, exit)
	if result.Status == cordon.StatusCanceled {
		return result, ctx.Err()
	}
	return result, nil
}

// surveyIfUnobserved finds repositories by walking the writable folders, before
// and after a run in which no call tells the guard of them.
func (r *run) surveyIfUnobserved(keeper *guard.Guard, before bool) {
	if r.scope >= observer.Writes {
		return
	}
	for _, node := range r.rules.Nodes {
		if node.WritesHost() {
			keeper.Survey(node.Path, before)
		}
	}
	if before {
		keeper.Arm()
	}
}
