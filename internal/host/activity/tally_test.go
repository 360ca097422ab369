package activity

import (
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func write(n int) cordon.Denial {
	return cordon.Denial{Op: cordon.OpWrite, Target: fmt.Sprint("/f", n), Rule: cordon.RuleOutside, Count: 1}
}

func calls(a cordon.Activity) int {
	total := a.DenialsOmitted
	for _, d := range a.Denials {
		total += d.Count
	}
	return total
}

func TestEveryCallIsListedOrCounted(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var tally Tally
		added, taken := rapid.SampledFrom([]int{0, Window - 2}).Draw(t, "size"), 0
		for n := range added {
			tally.Add(cordon.Activity{Denials: []cordon.Denial{write(n)}})
		}
		for _, n := range rapid.SliceOf(rapid.IntRange(-5, 2*Window)).Draw(t, "calls") {
			if n < 0 {
				taken += calls(tally.Take(-100 * n))
				continue
			}
			added++
			tally.Add(cordon.Activity{Denials: []cordon.Denial{write(n)}})
		}
		rest := tally.TakeAll()
		if taken+calls(rest) != added || len(rest.Denials) > Window || !tally.Empty() {
			t.Fatalf("%d added, %d taken, and %d left in %d entries", added, taken, calls(rest), len(rest.Denials))
		}
	})
}

func TestAFloodPushesOutOnlyItsOwnKind(t *testing.T) {
	var tally Tally
	key := cordon.Denial{Op: cordon.OpRead, Target: "/key", Rule: cordon.RuleHidden, Count: 1}
	tally.Add(cordon.Activity{Denials: []cordon.Denial{key}, Requests: []cordon.Request{{Method: "POST", Count: 1}}})
	for n := range 2 * Window {
		get := cordon.Request{Method: "GET", Path: fmt.Sprint(n), Count: 1}
		tally.Add(cordon.Activity{Denials: []cordon.Denial{write(n)}, Requests: []cordon.Request{get}})
	}
	first := tally.Take(300)
	if !slices.Equal(first.Denials, []cordon.Denial{key, write(2*Window - 1)}) || first.Requests[0].Method != "POST" {
		t.Errorf("took %+v", first)
	}
}

func TestAFeedLeavesOutProbesAndWhatIsWithdrawn(t *testing.T) {
	var heard Tally
	feed := NewFeed(heard.Add)
	feed.ticking = true // so that only Close delivers
	feed.Denied(write(1))
	feed.Denied(write(2))
	feed.Denied(cordon.Denial{Op: cordon.OpSystem, Target: "io_uring"})
	feed.Withdraw(cordon.OpWrite, "/f1")
	feed.Close()
	feed.Denied(write(3))
	feed.Flush()
	if got := heard.TakeAll().Denials; len(got) != 1 || got[0].Target != "/f2" {
		t.Errorf("heard %+v", got)
	}
}
