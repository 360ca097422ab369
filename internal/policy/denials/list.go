// Package denials collects the denied calls of a run and turns them into the denials and the elevation of its result.
// Every backend uses [List]. One that cannot observe calls uses [Infer] to find them in the command's output.
package denials

import (
	"cmp"
	"iter"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/policy/access"
)

const (
	// MaxListed is how many denials a result lists.
	MaxListed = 100
	// MaxKept is how many denials a List remembers: the listed ones and the latest. Those past MaxListed
	// still count towards the elevation, and move up when another is withdrawn.
	MaxKept = 1000
	// maxNeeds is how many different needs one denial remembers.
	maxNeeds = 8
)

// A List merges denied calls by operation and target, in the order in which they came.
// The zero value is an empty list. It is not safe for concurrent use.
type List struct {
	entries []*entry
	byKey   map[key]*entry
	// overflow counts the calls on targets that have made way for newer ones.
	overflow int
}

type key struct {
	op     cordon.Op
	target string
}

func keyOf(op cordon.Op, target string) key { return key{op, paths.Key(target)} }

type entry struct {
	denial cordon.Denial
	needs  []access.Need
}

// Reportable reports whether a denial belongs in a result: the level of observation
// takes in its operation, and the policy does not list it as noise.
func Reportable(rules *access.Rules, observe cordon.Observe, d cordon.Denial) bool {
	if observe == cordon.ObserveOff {
		return false
	}
	if observe == cordon.ObserveWrites && d.Op == cordon.OpRead {
		return false
	}
	return !rules.Ignored(d.Op, d.Target, d.Program)
}

// Add records a denial and the access that would have let its calls through.
// A zero Count means one call, and an empty Evidence means observed.
// The first denial of a target decides the rule, the program and the evidence. A later one may add another program.
func (l *List) Add(d cordon.Denial, needs ...access.Need) {
	e := l.byKey[keyOf(d.Op, d.Target)]
	if e == nil && len(l.entries) >= MaxKept {
		oldest := l.entries[MaxListed].denial
		l.overflow += oldest.Count
		l.Withdraw(oldest.Op, oldest.Target)
	}
	if e == nil {
		e = l.insert(len(l.entries), d)
	}
	e.merge(d, needs)
}

// AddFirst is [List.Add] for a denial that no cap may leave out. It goes to
// the front, unless its target is among the first [MaxListed] already.
func (l *List) AddFirst(d cordon.Denial, needs ...access.Need) {
	e := l.byKey[keyOf(d.Op, d.Target)]
	if e == nil {
		e = l.insert(0, d)
	} else if i := slices.Index(l.entries, e); i >= MaxListed {
		copy(l.entries[1:], l.entries[:i])
		l.entries[0] = e
	}
	e.merge(d, needs)
}

// insert makes an entry that has no calls yet.
func (l *List) insert(position int, d cordon.Denial) *entry {
	d.Count = 0
	d.Evidence = cmp.Or(d.Evidence, cordon.EvidenceObserved)
	e := &entry{denial: d}
	if l.byKey == nil {
		l.byKey = map[key]*entry{}
	}
	l.byKey[keyOf(d.Op, d.Target)] = e
	l.entries = slices.Insert(l.entries, position, e)
	return e
}

func (e *entry) merge(d cordon.Denial, needs []access.Need) {
	e.denial.Count += calls(d)
	NoteProgram(&e.denial, d)
	for _, need := range needs {
		if len(e.needs) < maxNeeds && !slices.Contains(e.needs, need) {
			e.needs = append(e.needs, need)
		}
	}
}

// NoteProgram gives a merged denial the program of a later one, if that is another.
func NoteProgram(merged *cordon.Denial, later cordon.Denial) {
	for _, program := range []string{later.Program, later.OtherProgram} {
		if program != "" && program != merged.Program {
			merged.OtherProgram = program
		}
	}
}

func calls(d cordon.Denial) int { return max(d.Count, 1) }

// Withdraw forgets a denial that the command managed without.
func (l *List) Withdraw(op cordon.Op, target string) {
	k := keyOf(op, target)
	e := l.byKey[k]
	if e == nil {
		return
	}
	delete(l.byKey, k)
	i := slices.Index(l.entries, e)
	l.entries = slices.Delete(l.entries, i, i+1)
}

// Empty reports whether the list remembers no denial.
func (l *List) Empty() bool { return len(l.entries) == 0 }

// ListLatest moves the latest denial up to be the last one listed, as it may have ended the command.
func (l *List) ListLatest() {
	if len(l.entries) <= MaxListed {
		return
	}
	latest := l.entries[len(l.entries)-1]
	copy(l.entries[MaxListed:], l.entries[MaxListed-1:])
	l.entries[MaxListed-1] = latest
}

// Has reports whether the list remembers a denial of this operation on this target.
func (l *List) Has(op cordon.Op, target string) bool { return l.byKey[keyOf(op, target)] != nil }

// All yields each denial that the list remembers, with its needs.
func (l *List) All() iter.Seq2[cordon.Denial, []access.Need] {
	return func(yield func(cordon.Denial, []access.Need) bool) {
		for _, e := range l.entries {
			if !yield(e.denial, e.needs) {
				return
			}
		}
	}
}

// Listed returns the first [MaxListed] denials, never nil, and the number of denied calls that they leave out.
func (l *List) Listed() (listed []cordon.Denial, omitted int) {
	listed = make([]cordon.Denial, 0, min(len(l.entries), MaxListed))
	omitted = l.overflow
	for _, e := range l.entries {
		if len(listed) < MaxListed {
			listed = append(listed, e.denial)
		} else {
			omitted += e.denial.Count
		}
	}
	return listed, omitted
}

// Needs returns what all the remembered denials need, listed or not.
func (l *List) Needs() []access.Need {
	var needs []access.Need
	for _, e := range l.entries {
		needs = append(needs, e.needs...)
	}
	return needs
}

// Fill sets a result's Denials, DenialsOmitted, Restricted and Elevation from the list alone.
func (l *List) Fill(result *cordon.Result, rules *access.Rules) {
	result.Denials, result.DenialsOmitted = l.Listed()
	result.Restricted = len(result.Denials) > 0
	result.Elevation = rules.Propose(l.Needs())
}

// MergeInto is [List.Fill] for a result that may have denials already. Those
// stay first, and the elevation grows by what the list needs.
func (l *List) MergeInto(result *cordon.Result, rules *access.Rules) {
	merged := List{overflow: result.DenialsOmitted + l.overflow}
	for _, d := range result.Denials {
		merged.Add(d)
	}
	for d := range l.All() {
		merged.Add(d)
	}
	result.Denials, result.DenialsOmitted = merged.Listed()
	result.Restricted = len(result.Denials) > 0

	grant := rules.Propose(l.Needs())
	if grant == nil {
		return
	}
	if result.Elevation != nil {
		*grant = result.Elevation.Plus(*grant)
	}
	result.Elevation = grant
}
