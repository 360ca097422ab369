package textfmt

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon/internal/testing/property"
)

func TestSizes(t *testing.T) {
	for text, want := range map[string]int64{"0": 0, "17": 17, "1_024b": 1024, "1KiB": 1024, "1.5 gib": 3 << 29, "512M": 512 << 20, "2MB": 2e6, "1Gi": 1 << 30} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("%q: got %d and %v", text, got, err)
		}
	}
	for _, text := range []string{"", "MiB", "-1", "1,5GiB", "1.5", "1e9", "1PiB", "1 MiB more", "99999999TiB", "1.2.3K"} {
		if got, err := ParseSize(text); err == nil {
			t.Errorf("%q was taken for %d", text, got)
		}
	}
	property.Check(t, func(t *rapid.T) {
		size := rapid.Int64Range(0, 1<<20).Draw(t, "size") << rapid.IntRange(0, 30).Draw(t, "shift")
		if back, err := ParseSize(Size(size)); back != size {
			t.Fatalf("%s came back as %d, %v", Size(size), back, err)
		}
	})
}

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{"0": 0, "30S": 30 * time.Second, "1h 30m": 90 * time.Minute, "1.5d": 36 * time.Hour} {
		if got, err := ParseDuration(text); got != want || err != nil {
			t.Errorf("%q: got %v and %v", text, got, err)
		}
	}
	for _, text := range []string{"", "30", "-1s", "soon", "999999999d"} {
		if got, err := ParseDuration(text); err == nil {
			t.Errorf("%q was taken for %v", text, got)
		}
	}
}
