package capture

import (
	"testing"

	"github.com/cordon-run/cordon"
)

func TestOutputAdmitsUpToTheLimit(t *testing.T) {
	o := NewOutput(cordon.Limits{MaxTotalOutput: 5})
	for _, step := range []struct {
		printed, admitted string
		over              bool
	}{{"abc", "abc", false}, {"de", "de", false}, {"", "", false}, {"f", "", true}, {"gh", "", true}} {
		if got := string(o.Admit([]byte(step.printed))); got != step.admitted || o.Overflowed() != step.over {
			t.Fatalf("%+v: got %q and %v", step, got, o.Overflowed())
		}
	}
	<-o.Overflow
	if got := string(NewOutput(cordon.Limits{MaxTotalOutput: 2}).Admit([]byte("abc"))); got != "ab" {
		t.Errorf("got %q of a write that crosses the limit", got)
	}
}
