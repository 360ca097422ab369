package undo

import (
	"time"

	"github.com/cordon-run/cordon/internal/files/filetree"
)

// A Crossing is a file that another run changed in the midst of a run's own changes to it.
type Crossing struct{ Path, Run string }

// Crossings returns those of some runs with the others in their store. An undo would take back the work of both.
func Crossings(runs []*Run) (found []Crossing) {
	if len(runs) == 0 {
		return nil
	}
	ours, during := map[string]bool{}, map[string][][2]int64{}
	first, last := runs[0].Began, runs[0].Ended
	for _, r := range runs {
		ours[r.Run] = true
		first, last = earliest(first, r.Began), latest(last, r.Ended)
		for _, c := range r.Journal.Changes {
			if matters(c) {
				during[c.After.Path] = append(during[c.After.Path], [2]int64{c.Touched[0], r.Ended.UnixNano()})
			}
		}
	}
	runs[0].eachSince(first, func(other *Run) {
		if ours[other.Run] || other.Began.After(last) {
			return
		}
		if other.Load() != nil || other.Journal.State != filetree.Applied {
			return
		}
		for _, c := range other.Journal.Changes {
			if matters(c) && touchedDuring(c, during[c.After.Path]) {
				found = append(found, Crossing{c.After.Path, other.Run})
			}
		}
	})
	return found
}

func earliest(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

func latest(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}

// matters is false for a change that two runs can share without harm.
func matters(c filetree.Change) bool {
	if c.Adds() && c.After.Kind == filetree.Dir {
		return false // each file in it is judged
	}
	_, isObject := objectsDirOf(c.After.Path)
	return !isObject && !c.Before.Same(c.After)
}

func touchedDuring(c filetree.Change, spans [][2]int64) bool {
	for _, span := range spans {
		for _, at := range c.Touched {
			if span[0] < at && at < span[1] {
				return true
			}
		}
	}
	return false
}
