package local

import (
	"context"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/host/guard"
	"github.com/cordon-run/cordon/internal/linux/initproc"
	"github.com/cordon-run/cordon/internal/linux/observer"
)

func (c *cell) start(ask asker) error {
	c.folders.Mounted()
	err := c.watch(ask)
	if err == nil {
		c.sandbox.Start()
	}
	return err
}

// watch comes before the command starts.
func (c *cell) watch(ask asker) error {
	config := observer.Config{
		Rules: c.rules, Guard: guard.New(c.rules, c.sandbox.Cover), Listener: c.boundary.Listener, Scope: c.scope, Quiet: c.policy.Observe == cordon.ObserveOff,
		Root: c.boundary.Root, Network: observer.DiagConn(c.boundary.Network), Temp: c.temp.Temp, Rebind: c.rebind, Connects: c.connects(),
		Gateway: c.gateway, Widen: c.widen, Filter: c.built.Filter, State: c.state,
		ChangingCache: c.folders.BeginCacheChanges,
	}
	// Nothing will tell of this run's first change to a cache.
	if c.scope < observer.Writes {
		if err := c.folders.BeginCacheChanges(); err != nil {
			return err
		}
	}
	if c.bare != nil {
		config.Bare, config.Widen, config.Guard = c.bare, c.widenBare, guard.New(c.rules, func() {})
		config.Guard.Unmounted()
	}
	for i, layer := range c.layers {
		config.Layers = append(config.Layers, observer.Layer{Path: layer.Target, Top: c.boundary.Layers[i]})
	}
	if c.asks() {
		config.Ask = ask
	}
	if c.shared != nil {
		config.Shared, config.Published = true, c.shared.published
	}
	watcher, err := observer.New(config)
	if err != nil {
		return err
	}
	c.watcher = watcher
	c.surveyIfUnobserved(true)
	go watcher.Serve()
	return nil
}

func (c *cell) signal(signal unix.Signal, all bool) { c.sandbox.Signal(signal, all) }

func (c *cell) events() (stopped, ended <-chan struct{}) { return c.sandbox.Stopped, c.sandbox.Done }

func (c *cell) report(flushing context.Context) (*cordon.Result, initproc.Exit, error) {
	c.stopNetwork()
	exit, err := c.sandbox.Exit()
	if err != nil && c.bare != nil {
		c.watcher.Abandon()
	}
	c.watcher.Finish(func() { c.surveyIfUnobserved(false) })
	result := c.interim(false)
	c.gateway.Finish(flushing, c.policy.Limits.Grace, result)
	return result, exit, err
}

// interim returns what has been seen so far.
func (c *cell) interim(anew bool) *cordon.Result {
	result := &cordon.Result{}
	c.watcher.Report(result, anew)
	c.gateway.List(result)
	result.Enforcement = cordon.Enforcement{Backend: "local", Tier: map[bool]cordon.Tier{true: cordon.TierNamespaces, false: cordon.TierLandlock}[c.bare == nil], Missing: c.missing}
	return result
}

// handOver has nothing to do: no process outlives its command here.
func (*cell) handOver([]int) error { return nil }

// surveyIfUnobserved finds repositories by walking the writable folders, before
// and after a run in which no call tells the guard of them.
func (c *cell) surveyIfUnobserved(before bool) {
	if c.scope >= observer.Writes {
		return
	}
	var tops []string
	for _, node := range c.rules.Nodes {
		if node.WritesHost() {
			tops = append(tops, node.Path)
		}
	}
	if before {
		c.watcher.Guard.Remember(c.folders.Listings())
	}
	if c.watcher.Guard.Survey(before, tops...); before {
		c.watcher.Guard.Arm()
	}
}
