package denials

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/policy/access"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/property"
)

func write(n int) cordon.Denial {
	return cordon.Denial{Op: cordon.OpWrite, Target: fmt.Sprint("/f", n), Rule: cordon.RuleOutside}
}

func compiled(t *testing.T, policy cordon.Policy) *access.Rules {
	t.Helper()
	rules, err := access.Compile(policy, nil)
	fixture.Must(t, err)
	return rules
}

func TestEveryCallIsListedOrOmittedUntilItIsWithdrawn(t *testing.T) {
	property.Check(t, func(t *rapid.T) {
		var list List
		var model []cordon.Denial
		size := rapid.SampledFrom([]int{0, MaxListed - 2, MaxListed + 2, MaxKept - 2}).Draw(t, "size")
		for n := range size {
			d := write(n)
			list.Add(d)
			d.Count, d.Evidence = 1, cordon.EvidenceObserved
			model = append(model, d)
		}
		total := size
		for range rapid.IntRange(0, 30).Draw(t, "steps") {
			d := write(rapid.IntRange(size-4, size+4).Draw(t, "target"))
			d.Op = rapid.SampledFrom([]cordon.Op{cordon.OpRead, cordon.OpWrite}).Draw(t, "op")
			d.Count, d.Evidence = rapid.IntRange(1, 3).Draw(t, "count"), cordon.EvidenceInferred
			i := slices.IndexFunc(model, func(m cordon.Denial) bool { return m.Op == d.Op && m.Target == d.Target })
			if list.Has(d.Op, d.Target) != (i >= 0) {
				t.Fatalf("Has is wrong about %+v", d)
			}
			if rapid.IntRange(0, 3).Draw(t, "withdraw") == 3 {
				list.Withdraw(d.Op, d.Target)
				if i >= 0 {
					total -= model[i].Count
					model = slices.Delete(model, i, i+1)
				}
				continue
			}
			list.Add(d)
			total += d.Count
			if i >= 0 {
				model[i].Count += d.Count
				continue
			}
			if len(model) == MaxKept {
				model = slices.Delete(model, MaxListed, MaxListed+1)
			}
			model = append(model, d)
		}
		listed, omitted := list.Listed()
		for _, d := range listed {
			total -= d.Count
		}
		if listed == nil || !slices.Equal(listed, model[:min(len(model), MaxListed)]) || omitted != total {
			t.Fatalf("listed %+v and omitted %d, want %d", listed, omitted, total)
		}
	})
}

func TestTheLatestDenialOfAFloodIsKept(t *testing.T) {
	var list List
	for n := range 3 * MaxKept {
		list.Add(write(n))
	}
	list.ListLatest()
	listed, omitted := list.Listed()
	if listed[0].Target != "/f0" || listed[MaxListed-1].Target != "/f2999" || omitted != 3*MaxKept-MaxListed {
		t.Errorf("listed %+v and omitted %d", listed, omitted)
	}
}

func TestNoCapLeavesOutWhatIsAddedFirst(t *testing.T) {
	var list List
	for n := range MaxKept + 1 {
		list.Add(write(n))
	}
	for _, n := range []int{-1, 500, 3} {
		list.AddFirst(write(n))
	}
	listed, omitted := list.Listed()
	got := fmt.Sprintln(listed[0].Target, listed[0].Count, listed[1].Target, listed[5].Target, listed[5].Count, omitted)
	if got != "/f500 2 /f-1 /f3 2 902\n" {
		t.Errorf("got %s", got)
	}
}

func TestMergingIntoAResultIsAddingToItsList(t *testing.T) {
	rules := compiled(t, fixture.New(t).Policy())
	property.Check(t, func(t *rapid.T) {
		var first, second, both List
		size := rapid.SampledFrom([]int{0, 3, MaxListed - 1, MaxListed + 3}).Draw(t, "size")
		for n := range size {
			first.Add(write(n))
			both.Add(write(n))
		}
		for _, n := range rapid.SliceOf(rapid.IntRange(size-6, size+6)).Draw(t, "more") {
			second.Add(write(n))
			both.Add(write(n))
		}
		var got, want cordon.Result
		first.Fill(&got, rules)
		second.MergeInto(&got, rules)
		both.Fill(&want, rules)
		if !reflect.DeepEqual(got, want) || got.Restricted != (len(got.Denials) > 0) {
			t.Fatalf("got %s, want %s", fixture.JSON(got), fixture.JSON(want))
		}
	})
}

func TestTheElevationCoversOmittedDenialsButNotWithdrawnOnes(t *testing.T) {
	home := fixture.New(t)
	rules := compiled(t, home.Policy())
	deny := func(list *List, name string) {
		path := home.Out + "/" + name
		list.Add(cordon.Denial{Op: cordon.OpWrite, Target: path}, access.Need{Op: cordon.OpWrite, Path: path})
	}
	var list, later List
	for n := range MaxListed {
		list.Add(write(n))
	}
	deny(&list, "omitted")
	deny(&list, "withdrawn")
	list.Withdraw(cordon.OpWrite, home.Out+"/withdrawn")
	deny(&later, "later")

	var result cordon.Result
	list.Fill(&result, rules)
	later.MergeInto(&result, rules)
	want := []string{home.Out + "/later", home.Out + "/omitted"}
	if result.Elevation == nil || !slices.Equal(result.Elevation.Write, want) || result.DenialsOmitted != 2 {
		t.Errorf("got %s, and %d omitted", fixture.JSON(result.Elevation), result.DenialsOmitted)
	}
}

func TestNoiseAndUnobservedOperationsAreNotReportable(t *testing.T) {
	policy := fixture.New(t).Policy()
	policy.Ignore = []cordon.Noise{{Op: cordon.OpWrite, Target: "**/noise", Programs: []string{"tool"}}}
	rules := compiled(t, policy)
	for _, c := range []struct {
		observe cordon.Observe
		op      cordon.Op
		program string
		want    bool
	}{
		{"", cordon.OpRead, "tool", true},
		{"", cordon.OpWrite, "tool", false},
		{cordon.ObserveWrites, cordon.OpWrite, "other", true},
		{cordon.ObserveWrites, cordon.OpRead, "other", false},
		{cordon.ObserveOff, cordon.OpWrite, "other", false},
	} {
		if Reportable(rules, c.observe, cordon.Denial{Op: c.op, Target: "/a/noise", Program: c.program}) != c.want {
			t.Errorf("wrong for %+v", c)
		}
	}
}

func TestAMergedDenialNamesTheLatestOtherProgram(t *testing.T) {
	for programs, want := range map[string]string{"a a": "", "a b": "b", "a b c": "c", "a b a": "b", "a b ": "b"} {
		var list, merged List
		for program := range strings.SplitSeq(programs, " ") {
			list.Add(cordon.Denial{Op: cordon.OpSystem, Target: "socket-type", Program: program})
		}
		for d := range list.All() {
			merged.Add(d)
		}
		if got, _ := merged.Listed(); got[0].Program != "a" || got[0].OtherProgram != want {
			t.Errorf("%q: got %+v", programs, got)
		}
	}
}
