package cli

import (
	"fmt"
	"io"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// commandActivity is all that the record lists of a run's command.
func commandActivity(run trail.Run) cordon.Activity {
	all := cordon.Activity{
		Denials:            slices.Concat(run.Denials, run.Unlisted.Denials),
		DenialsOmitted:     run.DenialsOmitted,
		Connections:        slices.Concat(run.Connections, run.Unlisted.Connections),
		ConnectionsOmitted: run.ConnectionsOmitted,
		Requests:           slices.Concat(run.Requests, run.Unlisted.Requests),
		RequestsOmitted:    run.RequestsOmitted,
	}
	for _, d := range run.Unlisted.Denials {
		all.DenialsOmitted -= d.Count
	}
	for _, c := range run.Unlisted.Connections {
		all.ConnectionsOmitted -= c.Count
	}
	for _, r := range run.Unlisted.Requests {
		all.RequestsOmitted -= r.Count
	}
	return all
}

func activityRows(w io.Writer, where string, a cordon.Activity) {
	rows(w, "blocked"+where, bothEnds(denialLines(a.Denials), 100, a.DenialsOmitted)...)
	rows(w, "connected"+where, bothEnds(connectionLines(a.Connections), 50, a.ConnectionsOmitted)...)
	rows(w, "requested"+where, bothEnds(requestLines(a.Requests), 50, a.RequestsOmitted)...)
}

// bothEnds is [some] for a list whose latest lines matter as much as its first.
func bothEnds(lines []string, first, omitted int) []string {
	const latest = 25
	if between := len(lines) - first - latest; between > 1 {
		gap := fmt.Sprintf("(%d others, which --json lists)", between)
		lines = slices.Concat(lines[:first], []string{gap}, lines[len(lines)-latest:])
	}
	return some(lines, len(lines), max(omitted, 0))
}
