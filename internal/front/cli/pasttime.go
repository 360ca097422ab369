package cli

import (
	"strings"
	"time"
	"unicode"

	"github.com/cordon-run/cordon/internal/base/textfmt"
)

// pastTime reads a time as people type it: 30m, "2 hours ago", 9:15, 9am, yesterday, or a date.
func pastTime(text string) (at time.Time, ok bool) { return timeBefore(time.Now(), text) }

func timeBefore(now time.Time, text string) (at time.Time, ok bool) {
	if age, ok := parseAge(text); ok {
		return now.Add(-age), true
	}
	text = strings.ToUpper(strings.TrimSpace(text))
	today, yesterday := now.Format(time.DateOnly), now.AddDate(0, 0, -1).Format(time.DateOnly)
	text = strings.NewReplacer("TODAY", today, "YESTERDAY", yesterday, " AM", "AM", " PM", "PM").Replace(text)
	layouts := []string{
		time.RFC3339, time.DateTime, "2006-01-02T15:04:05", "2006-01-02 15:04", "2006-01-02T15:04", time.DateOnly,
		"2006-01-02 3PM", "2006-01-02 3:04PM",
	}
	for _, text := range []string{text, today + " " + text} {
		for _, layout := range layouts {
			at, err := time.ParseInLocation(layout, text, now.Location())
			if err == nil && at.Before(now) {
				return at, true
			}
		}
	}
	return time.Time{}, false
}

// parseAge reads a duration, whose last unit may be spelled out.
func parseAge(text string) (age time.Duration, ok bool) {
	text = strings.TrimSuffix(strings.ToLower(strings.Join(strings.Fields(text), "")), "ago")
	amount := strings.TrimRightFunc(text, unicode.IsLetter)
	switch unit := strings.TrimSuffix(text[len(amount):], "s"); unit {
	case "sec", "second", "min", "minute", "hr", "hour", "day":
		text = amount + unit[:1]
	}
	age, err := textfmt.ParseDuration(text)
	return age, err == nil
}
