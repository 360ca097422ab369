package cli

import (
	"testing"
	"time"
)

func TestTimesAsPeopleTypeThem(t *testing.T) {
	now := time.Date(2026, 1, 31, 14, 0, 0, 0, time.UTC)
	for text, want := range map[string]string{
		"30m": "31 13:30", "10min": "31 13:50", "2 hours ago": "31 12:00", "1 Day": "30 14:00", "1h30m ago": "31 12:30",
		"9:15": "31 09:15", "9am": "31 09:00", "1:30 pm": "31 13:30", "today": "31 00:00", "yesterday 17:00": "30 17:00",
		"2026-01-02": "02 00:00", "2026-01-31T12:00:00Z": "31 12:00",
		"": "", "ago": "", "5": "", "-5m": "", "3pm": "", "2 months ago": "", "k3v7": "",
	} {
		got := ""
		if at, ok := timeBefore(now, text); ok {
			got = at.Format("02 15:04")
		}
		if got != want {
			t.Errorf("%q is %q, not %q", text, got, want)
		}
	}
}
