//go:build linux

package main

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"
)

// A trial is one thing to time.
type trial struct {
	name string
	run  func(context.Context) error
}

// A series has a trial's times in milliseconds.
type series struct {
	name string
	ms   []float64
}

func (s series) median() float64 {
	sorted := slices.Sorted(slices.Values(s.ms))
	return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2
}

// p95 is by nearest rank, so of fewer than 20 samples it is the slowest.
func (s series) p95() float64 {
	return slices.Sorted(slices.Values(s.ms))[(len(s.ms)*95+99)/100-1]
}

func ratio(all []series, name, base string) float64 {
	median := func(name string) float64 {
		return all[slices.IndexFunc(all, func(s series) bool { return s.name == name })].median()
	}
	return median(name) / median(base)
}

// A schedule gives the trials turns, so that all see the same noise.
type schedule struct {
	samples int
	// burst is how many samples a turn has, if more than one.
	burst int
	// pause comes before each turn.
	pause time.Duration
}

// time runs each trial once to warm up. It then shuffles each round, so that none always follows the same other.
func (p schedule) time(ctx context.Context, trials ...trial) ([]series, error) {
	all := make([]series, len(trials))
	for i, t := range trials {
		all[i].name = t.name
		if err := t.run(ctx); err != nil {
			return nil, fmt.Errorf("%s: %w", t.name, err)
		}
	}
	order, burst := rand.New(rand.NewPCG(1, 1)), max(p.burst, 1)
	for left := p.samples; left > 0; left -= burst {
		for _, i := range order.Perm(len(trials)) {
			time.Sleep(p.pause)
			for range min(burst, left) {
				ms, err := trials[i].time(ctx)
				if err != nil {
					return nil, err
				}
				all[i].ms = append(all[i].ms, ms)
			}
		}
	}
	return all, nil
}

func (t trial) time(ctx context.Context) (ms float64, err error) {
	began := time.Now()
	if err := t.run(ctx); err != nil {
		return 0, fmt.Errorf("%s: %w", t.name, err)
	}
	return time.Since(began).Seconds() * 1000, nil
}
