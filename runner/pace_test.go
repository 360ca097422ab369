package runner

import (
	"slices"
	"testing"
	"time"
)

func TestQuestionsComeBackOverADay(t *testing.T) {
	var p pace
	start, asked := time.Now(), 0
	for second := range 24 * 60 * 60 {
		if p.take(start.Add(time.Duration(second)*time.Second)) == 0 {
			asked++
		}
		if second == 59 && asked != questionBurst {
			t.Fatalf("%d questions in the first minute", asked)
		}
	}
	if want := questionBurst + 24*60 - 1; asked != want {
		t.Errorf("%d questions in a day, not %d", asked, want)
	}
}

func TestAPauseGrowsUntilSomeoneAnswers(t *testing.T) {
	var p pace
	now := time.Now()
	var minutes []float64
	for i := range 5 {
		if i == 4 {
			p.answered()
		}
		pause := p.unanswered(now, 5*time.Minute)
		minutes = append(minutes, pause.Minutes())
		if p.take(now.Add(pause-time.Second)) != time.Second || p.take(now.Add(pause)) != 0 {
			t.Errorf("pause %d does not last %v", i, pause)
		}
		now = now.Add(pause)
	}
	if !slices.Equal(minutes, []float64{5, 10, 15, 15, 5}) {
		t.Errorf("paused for %v minutes", minutes)
	}
}
