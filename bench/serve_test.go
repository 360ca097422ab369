//go:build linux

package bench

import (
	"encoding/json"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fleettest"
)

const (
	clients = 64
	// warmUp runs come before the early sample, so that heaps have their size.
	warmUp = 4 * clients
	// poolDescriptors is what the store's connections can add, as they are opened by chance and then kept:
	// 16 with two files each, or 16 for each of two servers.
	poolDescriptors = 32
)

// BenchmarkServe sends runs to real servers, and fails on an error, a missing record or a leak.
func BenchmarkServe(b *testing.B) {
	b.Run("local", func(b *testing.B) {
		site := fleettest.Alone(b)
		serve(b, site, site.Server())
	})
	b.Run("fleet", func(b *testing.B) {
		site := fleettest.Fleet(b)
		for range 3 {
			site.Worker()
		}
		serve(b, site, site.Server(), site.Server())
	})
}

func serve(b *testing.B, site *fleettest.Site, servers ...*fleettest.Process) {
	b.Helper()
	l, token := &load{b: b}, site.Token("bench", "admin")
	for _, server := range servers {
		l.to = append(l.to, fleettest.Client{Server: server, Token: token})
	}
	left := warmUp
	l.send(func() bool { left--; return left >= 0 })
	early := atRest(site)
	began := time.Now()
	times := l.send(b.Loop)
	took := time.Since(began)
	late := atRest(site)
	if b.Failed() {
		return
	}
	l.checkRecords()
	site.Stop()

	slices.Sort(times)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(times))/took.Seconds(), "runs/s")
	b.ReportMetric(times[len(times)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(times[len(times)*95/100].Seconds()*1000, "p95-ms")
	for when, use := range map[string]fleettest.Use{"early": early, "late": late} {
		b.ReportMetric(float64(use.Memory)/(1<<20), "MiB-"+when)
		b.ReportMetric(float64(use.Descriptors), "fds-"+when)
		b.ReportMetric(float64(use.Processes), "procs-"+when)
	}
	// A heap swings between collections.
	if late.Memory > early.Memory*5/4+8<<20 || late.Descriptors > early.Descriptors+poolDescriptors || late.Processes > early.Processes {
		b.Errorf("it grew from %+v to %+v", early, late)
	}
}

// atRest returns the least of some samples, as cleaning up goes on after the last answer.
func atRest(site *fleettest.Site) fleettest.Use {
	fleettest.HangUp()
	least := site.Use()
	for range 20 {
		time.Sleep(100 * time.Millisecond)
		use := site.Use()
		least = fleettest.Use{Memory: min(least.Memory, use.Memory), Descriptors: min(least.Descriptors, use.Descriptors), Processes: min(least.Processes, use.Processes)}
	}
	return least
}

type load struct {
	b  *testing.B
	to []fleettest.Client

	mu  sync.Mutex
	ids []string
}

// send returns how long each run took, with its wait in the queue. Nothing is sent again.
func (l *load) send(more func() bool) (times []time.Duration) {
	next := make(chan struct{})
	var all sync.WaitGroup
	for i := range clients {
		all.Go(func() {
			for range next {
				if l.b.Failed() {
					continue
				}
				began := time.Now()
				answer := l.to[i%len(l.to)].Send(l.b.Context(), "POST /v1/runs", `{"args": ["echo", "ok"]}`)
				took := time.Since(began)
				var result cordon.Result
				if json.Unmarshal(answer.Body, &result) != nil || answer.Status != http.StatusOK || result.ExitCode != 0 || result.Stdout != "ok\n" {
					l.b.Error(answer)
				}
				l.mu.Lock()
				l.ids, times = append(l.ids, result.ID), append(times, took)
				l.mu.Unlock()
			}
		})
	}
	for more() {
		next <- struct{}{}
	}
	close(next)
	all.Wait()
	return times
}

func (l *load) checkRecords() {
	kinds := map[string][]string{}
	for _, event := range l.to[0].Audit(l.b) {
		if event.Run != "" {
			kinds[event.Run] = append(kinds[event.Run], event.Kind)
		}
	}
	for _, id := range l.ids {
		if !slices.Equal(kinds[id], []string{"start", "outcome"}) {
			l.b.Fatalf("run %s has the records %v", id, kinds[id])
		}
	}
	if len(kinds) != len(l.ids) {
		l.b.Errorf("%d runs were answered, and %d are on record", len(l.ids), len(kinds))
	}
}
