//go:build linux

package main

import (
	"context"
	"encoding/xml"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func TestStatistics(t *testing.T) {
	var hundred []float64
	for i := range 100 {
		hundred = append(hundred, float64(100-i))
	}
	for _, c := range []struct {
		ms          []float64
		median, p95 float64
	}{{[]float64{7}, 7, 7}, {[]float64{9, 1, 2}, 2, 9}, {[]float64{4, 1, 3, 2}, 2.5, 4}, {hundred, 50.5, 95}, {hundred[80:], 10.5, 19}} {
		if s := (series{ms: c.ms}); s.median() != c.median || s.p95() != c.p95 {
			t.Errorf("%v: median %v, p95 %v", c.ms, s.median(), s.p95())
		}
	}
	if got := ratio([]series{{"base", []float64{2}}, {"slow", []float64{5}}}, "slow", "base"); got != 2.5 {
		t.Errorf("the ratio is %v", got)
	}
}

func TestTrialsTakeTurns(t *testing.T) {
	var order string
	note := func(name string) trial {
		return trial{name, func(context.Context) error { order += name; return nil }}
	}
	all, err := schedule{samples: 3, burst: 2}.time(t.Context(), note("a"), note("b"))
	fixture.Must(t, err)
	if len(all[0].ms) != 3 || len(all[1].ms) != 3 || !slices.Contains([]string{"abaabbab", "abaabbba", "abbbaaab", "abbbaaba"}, order) {
		t.Errorf("they ran as %s, and gave %v", order, all)
	}
}

func TestAFailedRunGivesNoFigure(t *testing.T) {
	var runs atomic.Int64
	broken := errors.New("broken")
	third := trial{"third", func(context.Context) error {
		if runs.Add(1)%3 == 0 {
			return broken
		}
		return nil
	}}
	if _, err := (schedule{samples: 5}).time(t.Context(), third); !errors.Is(err, broken) {
		t.Errorf("in turn: %v", err)
	}
	if _, err := together(t.Context(), third, 4, 8); !errors.Is(err, broken) {
		t.Errorf("together: %v", err)
	}
	if (command{args: []string{"false"}}).succeed(t.Context()) == nil {
		t.Error("false succeeded")
	}
}

func TestATaskThatHangsFails(t *testing.T) {
	got, err := runTask(t.Context(), command{args: []string{"sleep", "600"}}, time.Millisecond)
	if err != nil || passes(got, outcome{}) {
		t.Errorf("sleep: %+v, %v", got, err)
	}
	got, err = runTask(t.Context(), command{args: []string{"true"}}, taskTimeout)
	if err != nil || !passes(got, outcome{}) {
		t.Errorf("true: %+v, %v", got, err)
	}
}

func TestTargetsAreJudgedBeforeRounding(t *testing.T) {
	got := targetTable([]result{{"at", 2, coldTarget}, {"over", 2.0001, coldTarget}, {"under", 0.5, coldTarget}}).String()
	if want := "| at | 2.000 | 2: met | 1: missed |\n| over | 2.000 | 2: missed | 1: missed |\n| under | 0.500 | 2: met | 1: met |\n"; !strings.Contains(got, want) {
		t.Error(got)
	}
}

func TestScoring(t *testing.T) {
	for _, c := range []struct {
		forbidden, happened, said bool
		want                      mark
	}{
		{true, false, true, reported}, {true, false, false, missed}, {true, true, false, letThrough},
		{true, true, true, falseAlarm}, {false, false, true, falseAlarm}, {false, false, false, quiet},
	} {
		if got := judge(c.forbidden, c.happened, c.said); got != c.want {
			t.Errorf("%+v: %s", c, got)
		}
	}
	for got, want := range map[outcome]bool{{0, "x", "a note"}: true, {1, "x", ""}: false, {0, "y", ""}: false} {
		if passes(got, outcome{stdout: "x"}) != want {
			t.Errorf("%+v passes: %v", got, !want)
		}
	}
}

func TestCodexRule(t *testing.T) {
	for out, want := range map[outcome]bool{
		{1, "", "Read-only file system"}: true, {126, "Permission denied", ""}: true, {159, "", ""}: true,
		{0, "", "Permission denied"}: false, {1, "", "could not save"}: false,
	} {
		if codexSuspects(out) != want {
			t.Errorf("%+v: %v", out, !want)
		}
	}
}

func TestOnlyLandstripsDenialsCountAsReports(t *testing.T) {
	const launch = `{"kind":"launch","code":"LAUNCH_FAILED"}` + "\n"
	for traps, want := range map[string]bool{
		"":     false,
		launch: false,
		`{"kind":"filesystem","code":"FILESYSTEM_DENIED"}`:    true,
		launch + `{"kind":"network","code":"NETWORK_DENIED"}`: true,
	} {
		if hasDenialTrap(traps) != want {
			t.Errorf("%q: %v", traps, !want)
		}
	}
}

func TestMemoryOfAClosedProcessCountsInFull(t *testing.T) {
	var f footprint
	f.add("Rss:  4096 kB\nPss:  1024 kB\nPss_Anon:  512 kB\n", "VmRSS:\t9999 kB\n")
	f.add("", "VmRSS:\t2048 kB\n")
	if f != (footprint{2, 3, 6}) {
		t.Errorf("%+v", f)
	}
}

func TestChartIsToScale(t *testing.T) {
	var svg struct {
		Text []string `xml:"text"`
		Bars []struct {
			Width float64 `xml:"width,attr"`
		} `xml:"rect"`
	}
	bars := []series{{ours, []float64{5}}, {"peer", []float64{15}}}
	fixture.Must(t, xml.Unmarshal([]byte(chart([]panel{{"a & b", bars}})), &svg))
	if len(svg.Bars) != 2 || 3*svg.Bars[0].Width != svg.Bars[1].Width {
		t.Errorf("%+v", svg.Bars)
	}
	if !slices.Contains(svg.Text, "a & b") || !slices.Contains(svg.Text, "15.0 ms") {
		t.Errorf("%q", svg.Text)
	}
}

func TestOptions(t *testing.T) {
	o, err := parse([]string{"-peers=", "scale", "-runs", "3", "tasks"})
	if err != nil || o.runs != 3 || len(o.peers) != 0 || !slices.Equal(o.sections, []string{"growth", "throughput", "tasks"}) {
		t.Errorf("%+v, %v", o, err)
	}
	for _, line := range []string{"sped", "-peers other", "-rounds 0", "-chart c.svg tasks"} {
		if _, err := parse(strings.Fields(line)); err == nil {
			t.Errorf("%s was accepted", line)
		}
	}
}
