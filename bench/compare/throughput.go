//go:build linux

package main

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

func (s *session) throughput(ctx context.Context) error {
	library, done := embedded(s.small)
	defer done()
	trials := []trial{bare.trial(s.small, "true"), s.confined("Cordon, command").trial(s.small, "true"), library}
	t := table{
		title: "Throughput",
		note:  fmt.Sprintf("Runs of `true` in a second, and the p95 of one in milliseconds. %d runs each.", s.runs),
		head:  []string{"At once"},
	}
	for _, one := range trials {
		t.head = append(t.head, one.name, "p95")
		if err := one.run(ctx); err != nil {
			return err
		}
	}
	syscall.Sync()
	for callers := 1; callers <= 64; callers *= 2 {
		row := []string{fmt.Sprint(callers)}
		for _, one := range trials {
			began := time.Now()
			all, err := together(ctx, one, callers, max(s.runs, callers))
			if err != nil {
				return err
			}
			row = append(row, figure(float64(len(all.ms))/time.Since(began).Seconds()), figure(all.p95()))
		}
		t.add(row...)
	}
	fmt.Print(t)
	return nil
}

// together shares the runs among callers. Each stops at its first error.
func together(ctx context.Context, t trial, callers, runs int) (series, error) {
	all, failures := series{t.name, make([]float64, runs)}, make([]error, callers)
	var taken atomic.Int64
	var group sync.WaitGroup
	for caller := range callers {
		group.Go(func() {
			for n := taken.Add(1); n <= int64(runs) && failures[caller] == nil; n = taken.Add(1) {
				all.ms[n-1], failures[caller] = t.time(ctx)
			}
		})
	}
	group.Wait()
	return all, cmp.Or(failures...)
}
