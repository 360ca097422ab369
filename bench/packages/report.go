//go:build linux

package main

import (
	"fmt"
	"io"
)

// A verdict is a column of the report. Each package gets one.
type verdict int

const (
	notRun verdict = iota
	notFetched
	failsOutside
	same
	denied // the same result, but with a denial
	differs
	verdicts
)

func judge(fetch, outside, inside *outcome) (verdict, string) {
	switch {
	case fetch == nil:
		return notRun, ""
	case !fetch.passed():
		return notFetched, "not fetched: " + fetch.String()
	case outside == nil:
		return notRun, ""
	case !outside.passed():
		return failsOutside, "fails outside: " + outside.String()
	case inside == nil:
		return notRun, ""
	case !inside.passed() || inside.Counts != outside.Counts:
		return differs, fmt.Sprintf("differs: outside %s; inside %s", outside, inside)
	case len(inside.Denials) > 0:
		return denied, "has a denial: " + inside.String()
	}
	return same, ""
}

type tally struct {
	listed, tests int
	of            [verdicts]int
}

func (t *tally) add(v verdict, outside *outcome) {
	t.listed++
	t.of[v]++
	if v >= same {
		t.tests += outside.Counts.Passed
	}
}

func (t *tally) compared() int { return t.of[same] + t.of[denied] + t.of[differs] }

func (t *tally) score() string {
	if t.compared() == 0 {
		return "none"
	}
	return fmt.Sprintf("%d of %d (%.1f%%)", t.of[same], t.compared(), 100*float64(t.of[same])/float64(t.compared()))
}

func (t *tally) row(name string) string {
	return fmt.Sprintf("| %s | %d | %d | %d | %d | %d | %d | %d | %d | %s |", name, t.listed,
		t.of[notRun], t.of[notFetched], t.of[failsOutside], t.of[same], t.of[denied], t.of[differs], t.tests, t.score())
}

const header = "| | Listed | Not run | Not fetched | Fail outside " +
	"| Same | Same, with a denial | Differ | Tests compared | Score |\n" +
	"| --- | --- | --- | --- | --- | --- | --- | --- | --- | --- |"

// A table has a row for each name, in the order that they came.
type table struct {
	names []string
	rows  map[string]*tally
}

func (t *table) add(name string, v verdict, outside *outcome) {
	if t.rows == nil {
		t.rows = map[string]*tally{}
	}
	if t.rows[name] == nil {
		t.names = append(t.names, name)
		t.rows[name] = new(tally)
	}
	t.rows[name].add(v, outside)
}

func (t *table) print(out io.Writer) {
	for _, name := range t.names {
		fmt.Fprintln(out, t.rows[name].row(name))
	}
}

// report prints a Markdown table for each tier that has results, and every package that did not score.
func report(out io.Writer, w workDir, packages []pkg) error {
	for _, step := range []string{stepInside, stepNoNamespaces} {
		err := reportStep(out, w, packages, step)
		if err != nil {
			return err
		}
	}
	return nil
}

func reportStep(out io.Writer, w workDir, packages []pkg, step string) error {
	var total tally
	var ecosystems, lists table
	var notes []string
	for _, p := range packages {
		var got [3]*outcome
		for i, name := range []string{stepFetch, stepOutside, step} {
			o, err := w.load(name, p)
			if err != nil {
				return err
			}
			got[i] = o
		}
		v, note := judge(got[0], got[1], got[2])
		ecosystems.add(p.ecosystem.Name, v, got[1])
		lists.add(p.list+" list", v, got[1])
		total.add(v, got[1])
		if note != "" {
			notes = append(notes, fmt.Sprintf("- %s %s", p, note))
		}
	}
	if total.compared() == 0 {
		fmt.Fprintf(out, "%s: nothing has run.\n\n", step)
		return nil
	}
	fmt.Fprintf(out, "%s: %s give the same result with no denial.\n\n%s\n", step, total.score(), header)
	ecosystems.print(out)
	lists.print(out)
	fmt.Fprintf(out, "%s\n\n", total.row("All"))
	for _, note := range notes {
		fmt.Fprintln(out, note)
	}
	fmt.Fprintln(out)
	return nil
}
