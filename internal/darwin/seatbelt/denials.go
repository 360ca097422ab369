//go:build unix

package seatbelt

import (
	"sync"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

// Denials collects a run's denials from the kernel's log and from the proxy. It is safe for concurrent use.
type Denials struct {
	view    *View
	observe cordon.Observe

	mu   sync.Mutex
	list denials.List
}

// Denials returns an empty list that takes what this level of observation reports.
func (v *View) Denials(observe cordon.Observe) *Denials {
	return &Denials{view: v, observe: observe}
}

// Logged notes a report of the kernel's, if the policy explains it.
func (d *Denials) Logged(report Report) { d.add(d.view.explain(report)) }

// Refused notes that the proxy turned a connection away. The hosts in lacking would let it through.
func (d *Denials) Refused(target string, rule cordon.Rule, lacking ...string) {
	var needs []access.Need
	for _, host := range lacking {
		needs = append(needs, access.Need{Op: cordon.OpConnect, Path: host})
	}
	d.add(cordon.Denial{Op: cordon.OpConnect, Target: target, Rule: rule}, needs)
}

func (d *Denials) add(denial cordon.Denial, needs []access.Need) {
	if denial.Rule == "" || !denials.Reportable(d.view.rules, d.observe, denial) {
		return
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.list.Add(denial, needs...)
}

// Fill puts the denials and the elevation in a result.
func (d *Denials) Fill(result *cordon.Result) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.list.Fill(result, d.view.rules)
}
