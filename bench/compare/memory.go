//go:build linux

package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"time"

	"github.com/cordon-run/cordon/internal/kernel/proctree"
)

// A footprint is in MiB.
type footprint struct {
	processes int
	pss, rss  float64
}

func (s *session) memory(ctx context.Context) error {
	t := table{
		title: "Memory", note: "The sandbox's own processes, summed, at their most while the command sleeps.",
		head: []string{"", "Processes", "PSS, MiB", "RSS, MiB"},
	}
	for _, c := range s.contenders[1:] {
		f, err := peak(ctx, c.wrap(s.small, []string{"sleep", "1"}))
		if err != nil {
			return fmt.Errorf("%s: %w", c.name, err)
		}
		t.add(c.name, strconv.Itoa(f.processes), figure(f.pss), figure(f.rss))
		if c.name == ours {
			s.record("Memory for one run, PSS in MiB", f.pss, memoryTarget)
			s.record("Memory for one run, RSS in MiB", f.rss, memoryTarget)
		}
	}
	fmt.Print(t)
	return nil
}

func peak(ctx context.Context, c command) (most footprint, err error) {
	done := make(chan error, 1)
	go func() { done <- c.succeed(ctx) }()
	for {
		select {
		case err := <-done:
			if err == nil && most.processes == 0 {
				err = errors.New("the command was never seen asleep")
			}
			return most, err
		case <-time.After(100 * time.Millisecond):
			if f, asleep := sample(); asleep {
				most = footprint{max(most.processes, f.processes), max(most.pss, f.pss), max(most.rss, f.rss)}
			}
		}
	}
}

// sample measures all below this process but sleep.
func sample() (f footprint, asleep bool) {
	for _, pid := range proctree.Below(os.Getpid()) {
		read := func(name string) string {
			text, _ := os.ReadFile(fmt.Sprintf("/proc/%d/%s", pid, name))
			return string(text)
		}
		if read("comm") == "sleep\n" {
			asleep = true
			continue
		}
		f.add(read("smaps_rollup"), read("status"))
	}
	return f, asleep
}

// add counts all of a process's RSS as PSS if it keeps its maps to itself.
func (f *footprint) add(rollup, status string) {
	pss, rss := mebibytes(rollup, "Pss"), mebibytes(rollup, "Rss")
	if rollup == "" {
		rss = mebibytes(status, "VmRSS")
		pss = rss
	}
	f.processes, f.pss, f.rss = f.processes+1, f.pss+pss, f.rss+rss
}

func mebibytes(text, field string) float64 {
	found := regexp.MustCompile(`(?m)^` + field + `:\s+(\d+) kB`).FindStringSubmatch(text)
	if found == nil {
		return 0
	}
	kibibytes, _ := strconv.ParseFloat(found[1], 64)
	return kibibytes / 1024
}
