//go:build linux

package main

import (
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
)

func TestTheListIsPinnedAndWide(t *testing.T) {
	all, err := parseList(listText)
	if err != nil {
		t.Fatal(err)
	}
	seen := map[string]bool{}
	for _, p := range all {
		if p.Version == "" || seen[p.fileName()] {
			t.Errorf("%s has no version or is listed twice", p)
		}
		seen[p.fileName()] = true
	}
	if len(all) < 100 {
		t.Errorf("the list has %d packages", len(all))
	}
	for name := range reportLines {
		chosen, err := choose(all, []string{name})
		if len(chosen) < 10 {
			t.Errorf("%s has %d packages: %v", name, len(chosen), err)
		}
	}
	_, err = choose(all, []string{"go/no-such"})
	if err == nil {
		t.Error("an unknown name was accepted")
	}
}

func TestCountTests(t *testing.T) {
	for _, c := range []struct {
		ecosystem, output string
		want              counts
	}{
		{"go", "--- PASS: A (0s)\n    --- SKIP: A/b (0s)\n--- FAIL: C (0s)\n--- PASS: D (0s)\nPASS\n", counts{2, 1, 1}},
		{"node", "ok 1 a\n    ok 2 b # SKIP\nnot ok 3 c\nok 4\n# ok\n", counts{2, 1, 1}},
		{"node", "\x1b[32m  7 passing\x1b[0m (2s)\n  2 pending\n  1 failing\n", counts{7, 1, 2}},
		{"node", "✗ Errored » 5 honored ∙ 1 broken ∙ 2 errored (0.1s)\n", counts{5, 3, 0}},
		{"python", "=== 1 failed, 9 passed, 2 skipped, 1 warning in 0.31s ===\n", counts{9, 1, 2}},
		{"rust", strings.Repeat("test result: ok. 3 passed; 0 failed; 1 ignored; 0 measured\n", 2), counts{6, 0, 2}},
		{"java", "[INFO] Tests run: 4, Failures: 1, Errors: 0, Skipped: 0, Time elapsed: 1 s\n" +
			"[ERROR] Tests run: 9, Failures: 1, Errors: 2, Skipped: 1\n", counts{5, 3, 1}},
		{"go", "no tests\n", counts{}},
	} {
		got := countTests(c.ecosystem, c.output)
		if got != c.want {
			t.Errorf("%s %q: got %+v, want %+v", c.ecosystem, c.output, got, c.want)
		}
	}
}

func TestOnlyAnEqualResultWithoutDenialsScores(t *testing.T) {
	pass := &outcome{Counts: counts{Passed: 2}}
	fail := &outcome{ExitCode: 1, Counts: pass.Counts}
	for _, c := range []struct {
		fetch, outside, inside *outcome
		want                   verdict
	}{
		{pass, pass, pass, same},
		{pass, pass, fail, differs},
		{pass, pass, &outcome{Counts: counts{Passed: 1, Skipped: 1}}, differs},
		{pass, pass, &outcome{Counts: pass.Counts, Denials: make([]cordon.Denial, 1)}, denied},
		{pass, pass, nil, notRun},
		{pass, fail, pass, failsOutside},
		{fail, pass, pass, notFetched},
	} {
		got, note := judge(c.fetch, c.outside, c.inside)
		if got != c.want {
			t.Errorf("%+v: got %d (%s)", c, got, note)
		}
	}
}

func TestEachListHasItsOwnScore(t *testing.T) {
	all, err := parseList(`[[ecosystem]]
name = "go"
first_list = [{ name = "a" }]
second_list = [{ name = "b" }, { name = "c" }]`)
	if err != nil {
		t.Fatal(err)
	}
	second, err := choose(all, []string{"second"})
	if len(second) != 2 {
		t.Fatalf("the second list is %v, %v", second, err)
	}
	w := workDir{dir: t.TempDir()}
	for _, p := range all {
		for _, step := range []string{stepFetch, stepOutside, stepInside} {
			err = errors.Join(err, w.save(step, p, &outcome{}))
		}
	}
	var out strings.Builder
	err = errors.Join(err, w.save(stepInside, second[0], &outcome{ExitCode: 1}), report(&out, w, all))
	if err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		"inside: 2 of 3 (66.7%)",
		"| first list | 1 | 0 | 0 | 0 | 1 | 0 | 0 | 0 | 1 of 1 (100.0%) |",
		"| second list | 2 | 0 | 0 | 0 | 1 | 0 | 1 | 0 | 1 of 2 (50.0%) |",
	} {
		if !strings.Contains(out.String(), want) {
			t.Errorf("the report lacks %q:\n%s", want, &out)
		}
	}
}

func TestStepsResumeAndRunInFreshCopies(t *testing.T) {
	w := workDir{dir: t.TempDir(), limit: time.Minute}
	for _, dir := range []string{w.home(), filepath.Join(w.dir, "data")} {
		err := os.Mkdir(dir, 0o755)
		if err != nil {
			t.Fatal(err)
		}
	}
	p := pkg{Name: "a", Args: "it's $HOME", ecosystem: &ecosystem{
		Name: "go", Fetch: `echo "$ARGS" >source`, Test: `mkdir built; cat source`,
	}}
	wantDue := func(step string, want bool) {
		t.Helper()
		got, err := w.due(step, p, false)
		if got != want || err != nil {
			t.Fatalf("%s is due: %t, %v", step, got, err)
		}
	}
	record := func(step string, do stepFunc) {
		t.Helper()
		wantDue(step, true)
		err := w.record(t.Context(), step, p, do)
		if err != nil {
			t.Fatal(err)
		}
		wantDue(step, false)
	}
	wantDue(stepOutside, false)
	record(stepFetch, w.fetch)
	record(stepOutside, w.outside)
	second, err := w.outside(t.Context(), p)
	if err != nil || !second.passed() || second.output != p.Args+"\n" {
		t.Fatalf("the second run gave %#v, %v", second, err)
	}
}
