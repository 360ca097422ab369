//go:build linux

package main

import "fmt"

// A target has two upper bounds.
type target struct{ must, aim float64 }

var (
	coldTarget       = target{2.0, 1.0}
	servedTarget     = target{1.0, 0.4}
	workTarget       = target{1.15, 1.03}
	copyTarget       = target{1.75, 1.2}
	unobservedTarget = target{1.03, 1.0}
	memoryTarget     = target{40, 15}
)

type result struct {
	what  string
	value float64
	target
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
