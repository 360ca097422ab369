//go:build unix

package seatbelt

import (
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	// maxListed is how many denials a result lists, and maxNoted how many go into the proposed grant.
	maxListed = 100
	maxNoted  = 1000
)

// Denials merges a run's denials by operation and target, in the order they came.
type Denials struct {
	view    *View
	observe cordon.Observe

	mu      sync.Mutex
	list    []cordon.Denial
	index   map[[2]string]int
	needs   []access.Need
	dropped int
}

// Denials returns an empty list that takes what this level of observation reports.
func (v *View) Denials(observe cordon.Observe) *Denials {
	return &Denials{view: v, observe: observe, index: map[[2]string]int{}}
}

// Logged notes a report of the kernel's, if the policy explains it.
func (d *Denials) Logged(report Report) { d.add(d.view.explain(report)) }

// Refused notes that the proxy turned a connection away. The hosts in lacking would let it through.
func (d *Denials) Refused(target string, rule cordon.Rule, lacking ...string) {
	var needs []access.Need
	for _, host := range lacking {
		needs = append(needs, access.Need{Op: cordon.OpConnect, Path: host})
	}
	d.add(cordon.Denial{Op: cordon.OpConnect, Target: target, Rule: rule, Count: 1}, needs)
}

func (d *Denials) add(denial cordon.Denial, needs []access.Need) {
	if denial.Rule == "" || d.observe == cordon.ObserveOff || d.observe == cordon.ObserveWrites && denial.Op == cordon.OpRead ||
		d.view.rules.Ignored(denial.Op, denial.Target, denial.Program) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	key := [2]string{string(denial.Op), denial.Target}
	switch i, known := d.index[key]; {
	case known:
		d.list[i].Count += denial.Count
	case len(d.list) >= maxNoted:
		d.dropped += denial.Count
	default:
		denial.Evidence = cordon.EvidenceObserved
		d.index[key], d.list, d.needs = len(d.list), append(d.list, denial), append(d.needs, needs...)
	}
}

// Fill puts the denials and the elevation in a result.
func (d *Denials) Fill(result *cordon.Result) {
	d.mu.Lock()
	defer d.mu.Unlock()
	listed := min(len(d.list), maxListed)
	result.Denials, result.DenialsOmitted = append([]cordon.Denial{}, d.list[:listed]...), d.dropped
	for _, denial := range d.list[listed:] {
		result.DenialsOmitted += denial.Count
	}
	result.Restricted, result.Elevation = listed > 0, d.view.rules.Propose(d.needs)
}
