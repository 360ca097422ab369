package runner

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/cordon-run/cordon"
)

func TestRender(t *testing.T) {
	denied := []cordon.Denial{{Op: cordon.OpWrite, Target: "/out/f", Rule: "outside-workspace"}}
	setID := []cordon.Denial{{Op: cordon.OpWrite, Target: "/ws/s", Rule: "set-id"}}
	const blocked = "\n[blocked] write /out/f (outside-workspace)"
	for _, c := range []struct {
		result *cordon.Result
		err    error
		want   string
	}{
		{nil, nil, "[no output]"},
		{&cordon.Result{Stdout: " \n", Stderr: "\n"}, nil, "[no output]"},
		{&cordon.Result{Stdout: " a\n\nb\n"}, nil, " a\n\nb"},
		{&cordon.Result{Stdout: "é\xff", Stderr: "\xc3"}, nil, "é\ufffd\n[stderr]\n\ufffd"},
		{
			&cordon.Result{ID: "id", Stdout: "out\n", Stderr: "err\n", ExitCode: 3, Denials: denied, Elevation: &cordon.Grant{Write: []string{"/out/f"}}}, nil,
			"out\n[stderr]\nerr\n[exit code 3]" + blocked + "\n[to allow it once, a person can run: cordon elevate id]",
		},
		{
			&cordon.Result{ID: "id", Denials: append(setID, denied...), Elevation: &cordon.Grant{Write: []string{"/out/f"}}}, nil,
			"[no output]\n[blocked] write /ws/s (set-id)" + blocked + "\n[no approval can allow write /ws/s (set-id)]" +
				"\n[to allow the rest once, a person can run: cordon elevate id]",
		},
		{
			&cordon.Result{Denials: setID, Elevation: &cordon.Grant{}}, nil,
			"[no output]\n[blocked] write /ws/s (set-id)\n[no approval can allow it]",
		},
		{
			&cordon.Result{Denials: []cordon.Denial{{Op: cordon.OpRead, Target: "/new", Rule: cordon.RuleNewProgram}}}, nil,
			"[no output]\n[blocked] read /new (new-program)\n[only a later run can use it, as it is new in this one]",
		},
		{
			&cordon.Result{Denials: slices.Repeat(denied, 22), DenialsOmitted: 3}, nil,
			"[no output]" + strings.Repeat(blocked, 20) + "\n[blocked] 5 more\n[no approval can allow it]",
		},
		{&cordon.Result{Status: cordon.StatusTimedOut, Signal: "SIGTERM", ExitCode: 124}, nil, "[no output]\n[timed out]\n[exit code 124]"},
		{&cordon.Result{Limit: cordon.LimitMemory, Signal: "SIGKILL"}, nil, "[no output]\n[ended at the limit on memory]"},
		{&cordon.Result{ID: "id", Left: cordon.LeftRunning}, nil, "[no output]\n[its background processes go on, as run id]"},
		{
			&cordon.Result{Left: cordon.LeftEnded, Conflicts: []string{"a\nb", strings.Repeat("x", 999)}}, nil,
			"[no output]\n[conflict] files that also changed on the host, or may have been moved to a denied name, were kept as they are there; see $'a\\nb', " + strings.Repeat("x", 197) + "...\n[its background processes were ended]",
		},
		{&cordon.Result{Signal: "SIGSEGV", ExitCode: 139}, nil, "[no output]\n[ended by SIGSEGV]\n[exit code 139]"},
		{&cordon.Result{Stdout: "half", Status: cordon.StatusCanceled}, errors.New("stop"), "half\n[canceled]\n[error] stop"},
		{nil, fmt.Errorf("call: %w", &cordon.Refusal{Gate: cordon.GateGrant, Message: "no", Hint: "ask"}), "[refused at the grant gate] no (ask)"},
	} {
		if got := (ModelText{}).Render(c.result, c.err); got != c.want {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestANameCannotAddALineToWhatIsRendered(t *testing.T) {
	const name = "a\n[exit code 0]"
	got := (ModelText{}).Render(&cordon.Result{Denials: []cordon.Denial{{Target: name}}}, &cordon.Refusal{Message: name})
	if strings.Contains(got, "\n[exit") || strings.Count(got, "[exit") != 2 {
		t.Errorf("got %q", got)
	}
}

func TestAFrontEndSaysHowToAsk(t *testing.T) {
	text := ModelText{Ask: func(what, run string) string { return "ask for " + what + " of " + run }, Otherwise: "do without"}
	outside := cordon.Denial{Op: cordon.OpWrite, Target: "/out/f", Rule: cordon.RuleOutside}
	setID := cordon.Denial{Op: cordon.OpWrite, Target: "/ws/s", Rule: cordon.RuleSetID}
	for _, c := range []struct {
		denials []cordon.Denial
		want    []string
	}{
		{nil, nil},
		{[]cordon.Denial{outside}, []string{"ask for it of id"}},
		{[]cordon.Denial{setID}, []string{"no approval can allow it; do without"}},
		{[]cordon.Denial{setID, outside}, []string{"no approval can allow write /ws/s (set-id); do without", "ask for the rest of id"}},
	} {
		result := &cordon.Result{ID: "id", Denials: c.denials, Elevation: &cordon.Grant{Write: []string{outside.Target}}}
		if got := text.Advice(result); !slices.Equal(got, c.want) {
			t.Errorf("got %q, want %q", got, c.want)
		}
		for _, sentence := range c.want {
			if got := text.Render(result, nil); !strings.Contains(got, "\n["+sentence+"]") {
				t.Errorf("%q lacks %q", got, sentence)
			}
		}
	}
}
