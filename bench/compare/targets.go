//go:build linux

package main

import "fmt"

// A target has two upper bounds.
type target struct{ must, aim float64 }

// These are ratios of times with the default settings, start included.
var (
	gitStatusTarget = target{must: 1.5, aim: 1.2}
	importsTarget   = target{must: 1.2, aim: 1.05}
	testSuiteTarget = target{must: 1.2, aim: 1.05}
	searchTarget    = target{must: 1.25, aim: 1.1}
	compileTarget   = target{must: 1.1, aim: 1.02}
	copyTarget      = target{must: 1.75, aim: 1.3}
	coldTarget      = target{must: 2.0, aim: 1.0}
	servedTarget    = target{must: 1.0, aim: 0.4}
)

// memoryTarget is in MiB.
var memoryTarget = target{must: 40, aim: 15}

type result struct {
	what  string
	value float64
	target
}

// record keeps a figure for the table of targets.
func (s *session) record(what string, value float64, t target) {
	s.results = append(s.results, result{what, value, t})
}

func verdict(value, bound float64) string {
	if value <= bound {
		return fmt.Sprintf("%g: met", bound)
	}
	return fmt.Sprintf("%g: missed", bound)
}

func targetTable(results []result) table {
	t := table{title: "Targets", head: []string{"", "Measured", "Must reach", "Aim for"}}
	for _, r := range results {
		t.add(r.what, fmt.Sprintf("%.3f", r.value), verdict(r.value, r.must), verdict(r.value, r.aim))
	}
	return t
}
