package cli

import (
	"slices"
	"testing"

	"github.com/cordon-run/cordon"
)

func TestElevationIsOfferedOnlyForWhatItLifts(t *testing.T) {
	write := func(target string, rule cordon.Rule) cordon.Denial {
		return cordon.Denial{Op: cordon.OpWrite, Target: target, Rule: rule}
	}
	setID, outside, hidden := write("/ws/s", "set-id"), write("/out/f", "outside-workspace"), write("/key", "hidden")
	const (
		refused = "; no approval can allow it, see: cordon show id"
		offered = "blocked write /out/f (outside-workspace); to allow it once, a person can run: cordon elevate id"
	)
	for _, c := range []struct {
		denials []cordon.Denial
		want    []string
	}{
		{[]cordon.Denial{outside}, []string{offered}},
		{[]cordon.Denial{setID}, []string{"blocked write /ws/s (set-id)" + refused}},
		{
			[]cordon.Denial{{Op: cordon.OpRead, Target: "/new", Rule: cordon.RuleNewProgram}},
			[]string{"blocked read /new (new-program); only a later run can use it, see: cordon show id"},
		},
		{[]cordon.Denial{setID, outside, hidden}, []string{"blocked write /ws/s (set-id) and 1 more" + refused, offered}},
	} {
		result := &cordon.Result{ID: "id", Denials: c.denials, Elevation: &cordon.Grant{Write: []string{"/out/f"}}}
		if got := blockedLines(result); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestTheNoticeLeadsWithTheLikelyCause(t *testing.T) {
	result := &cordon.Result{ID: "id", ExitCode: 1, Elevation: &cordon.Grant{Write: []string{"/out"}}, Denials: []cordon.Denial{
		{Op: cordon.OpRead, Target: "/dev/kvm", Rule: cordon.RuleDevice},
		{Op: cordon.OpWrite, Target: "/out/log", Rule: cordon.RuleOutside},
		{Op: cordon.OpWrite, Target: "/out/f", Rule: cordon.RuleOutside},
	}}
	want := []string{
		"blocked write /out/f (outside-workspace) and 1 more; to allow it once, a person can run: cordon elevate id",
		"blocked read /dev/kvm (device); no approval can allow it, see: cordon show id",
	}
	if got := blockedLines(result); !slices.Equal(got, want) {
		t.Errorf("got %q, want %q", got, want)
	}
}
