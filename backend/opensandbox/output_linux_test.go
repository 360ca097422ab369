package opensandbox

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// The control for the tests below: the stand-in loses output as the real daemon does.
func TestTheDaemonLosesOutputWhenTempIsEmptied(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.works("true")
	for script, want := range map[string]string{"echo b": "b", "rm -rf /tmp/*; echo b": ""} {
		got := ""
		_, err := r.backend.idle.execute(t.Context(), script, time.Minute, func(_, line string) error {
			got += line
			return nil
		})
		if err != nil || got != want {
			t.Errorf("%s: want %q, got %q and %v", script, want, got, err)
		}
	}
}

func TestOutputSurvivesWhatACommandDoesToTemp(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	for _, damage := range []string{
		"rm -rf /tmp/*",
		"sleep 0.3; rm -rf /tmp/*",
		"for f in /tmp/*; do : >$f; done",
		"sleep 0.3; for f in /tmp/*; do rm $f; seq 9000 >$f; done",
		"mkdir /tmp/old; mv /tmp/*.std* /tmp/old; sleep 0.3; mv /tmp/old/* /tmp",
	} {
		var live strings.Builder
		cmd := shell("echo a; echo c >&2; " + damage + "; head -c 200000 /dev/zero; printf d >&2; echo x >>made; exit 3")
		cmd.Stdout = &live
		result, want := r.run(cmd), "a\n"+strings.Repeat("\x00", 200_000)
		if result.Stdout != want || live.String() != want || result.Stderr != "c\nd" {
			t.Errorf("%s: got %d bytes, %d live, and %q", damage, len(result.Stdout), live.Len(), result.Stderr)
		}
		if result.Truncated || result.ExitCode != 3 || len(result.Changed) != 1 {
			t.Errorf("%s: got %.500s", damage, fixture.JSON(result))
		}
	}
}

func TestLimitsHoldForRestoredOutput(t *testing.T) {
	r := newRig(t, Options{})
	r.policy.Limits.MaxTotalOutput = 1000
	result := r.run(shell("rm -rf /tmp/*; seq 100000"))
	if result.Limit != cordon.LimitOutput || len(result.Stdout) != 1000 {
		t.Errorf("got %.500s", fixture.JSON(result))
	}
	r.policy.Limits.Timeout = 3 * time.Second
	result = r.run(shell("rm -rf /tmp/*; echo b; sleep 600"))
	if result.Status != cordon.StatusTimedOut || result.Stdout != "b\n" || result.Truncated {
		t.Errorf("got %s", fixture.JSON(result))
	}
}

func TestOutputThatIsLostForGoodIsAFailure(t *testing.T) {
	r := newRig(t, Options{})
	for _, damage := range []string{"rm $backup", ": >$backup"} {
		script := "backup=../" + ownDir + "/" + stdoutBackup + "; rm -rf /tmp/*; echo a; " +
			"until test -s $backup; do sleep 0.01; done; " + damage + "; echo b"
		err := r.fails(shell(script), cordon.FailureLost, true)
		if !strings.Contains(err.Error(), "output") {
			t.Errorf("got %v", err)
		}
	}
}

func TestAnEarlierRunsOutputIsNeverRestored(t *testing.T) {
	r := newRig(t, Options{Reuse: true})
	r.works("echo earlier")
	r.onCommand(func(w http.ResponseWriter, request *http.Request) { says(completed)(w, request) })
	_ = r.fails(shell("true"), cordon.FailureLost, true)
}
