// Package property runs property tests on the same cases every time.
package property

import (
	"flag"
	"testing"

	"pgregory.net/rapid"
)

// Check is [rapid.Check] with a fixed seed, unless -rapid.seed gives another.
func Check(t *testing.T, holds func(*rapid.T)) {
	t.Helper()
	if seed := flag.Lookup("rapid.seed"); seed.Value.String() == "0" {
		_ = seed.Value.Set("1")
		_ = flag.Set("rapid.nofailfile", "true")
	}
	rapid.Check(t, holds)
}
