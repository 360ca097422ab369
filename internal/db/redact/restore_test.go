package redact

import (
	"slices"
	"testing"
)

func TestOnlyTheSecretsThatWereUsedAreRestored(t *testing.T) {
	env := []string{"A_TOKEN=" + fake, "A_TOKEN=" + fake, "B_TOKEN=never-used", "C_TOKEN=1", "PLAIN=ordinary"}
	const rest = " 1 ordinary [redacted:B_TOKEN] [redacted]"
	names := Named(env, "other", fake+rest)
	if !slices.Equal(names, []string{"A_TOKEN"}) {
		t.Fatalf("got %q", names)
	}
	stored := New(nil, env).Output(fake + rest)
	if got := Restorer(names, []string{"A_TOKEN=renewed", "B_TOKEN=never-used"})(stored); got != "renewed"+rest {
		t.Errorf("%q became %q", stored, got)
	}
}
