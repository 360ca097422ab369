package observer

import (
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	// maxDenials is how many denials a result lists.
	maxDenials = 100
	// maxNoted is how many go into the proposed grant.
	maxNoted = 1000
)

type denialKey struct {
	op     cordon.Op
	target string
}

type noted struct {
	cordon.Denial
	needs []access.Need
}

// denials merges denied calls by operation and target, in the order they came.
type denials struct {
	list    []*noted
	byKey   map[denialKey]*noted
	dropped int
}

func (d *denials) add(denial cordon.Denial, needs ...access.Need) {
	if d.byKey[denialKey{denial.Op, denial.Target}] == nil && len(d.list) >= maxNoted {
		d.dropped++
		return
	}
	d.merge(len(d.list), denial, needs)
}

// addFirst is for a denial that no cap may leave out.
func (d *denials) addFirst(denial cordon.Denial, needs ...access.Need) { d.merge(0, denial, needs) }

func (d *denials) merge(position int, denial cordon.Denial, needs []access.Need) {
	key := denialKey{denial.Op, denial.Target}
	entry := d.byKey[key]
	if entry == nil {
		if d.byKey == nil {
			d.byKey = map[denialKey]*noted{}
		}
		entry = &noted{Denial: denial}
		entry.Evidence, entry.Count = cordon.EvidenceObserved, 0
		d.byKey[key], d.list = entry, slices.Insert(d.list, position, entry)
	}
	entry.Count += max(denial.Count, 1)
	for _, need := range needs {
		if len(entry.needs) < 8 && !slices.Contains(entry.needs, need) {
			entry.needs = append(entry.needs, need)
		}
	}
}

// retract forgets a denial that the command turned out not to need.
func (d *denials) retract(op cordon.Op, target string) {
	if entry := d.byKey[denialKey{op, target}]; entry != nil {
		delete(d.byKey, denialKey{op, target})
		d.list = slices.DeleteFunc(d.list, func(other *noted) bool { return other == entry })
	}
}

func (d *denials) has(op cordon.Op, target string) bool { return d.byKey[denialKey{op, target}] != nil }

func (d *denials) report() (list []cordon.Denial, omitted int, needs []access.Need) {
	list, omitted = []cordon.Denial{}, d.dropped
	for i, entry := range d.list {
		if needs = append(needs, entry.needs...); i < maxDenials {
			list = append(list, entry.Denial)
		} else {
			omitted += entry.Count
		}
	}
	return list, omitted, needs
}
