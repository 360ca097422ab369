package local

import (
	"os"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

// hearing returns a command whose listener, for each denial, makes the file heard, or heard-late in the background.
func (r *rig) hearing(script string) cordon.Command {
	cmd := r.command(script)
	cmd.Activity = func(a cordon.Activity) {
		name := r.Workspace + "/heard"
		if a.Background {
			name += "-late"
		}
		for _, d := range a.Denials {
			_ = os.WriteFile(name+".tmp", []byte(d.Target), 0o600) // the test waits in vain
			_ = os.Rename(name+".tmp", name)
		}
	}
	return cmd
}

const awaitHeard = "touch $OUT/f; until test -e heard; do sleep .01; done; "

func TestADenialIsHeardWhileTheCommandRuns(t *testing.T) {
	onBothTiers(t, func(r *rig) {
		result, err := r.try(r.hearing(awaitHeard + "cat heard"))
		fixture.Must(r, err)
		if result.Stdout != r.Out+"/f" {
			r.Errorf("got %+v", result)
		}
	})
}

func TestWithNoTrailTheCallerHearsOfBackgroundProcesses(t *testing.T) {
	r := newRig(t)
	r.lasting(cordon.Sandbox{})
	cmd := r.hearing(awaitHeard + "(until test -e go; do sleep .01; done; touch $OUT/late) &")
	cmd.ID, cmd.Linger = "run", true
	_, err := r.try(cmd)
	fixture.Must(t, err)
	r.Sh("touch go")
	fixture.Await(t, "the background's denial", func() bool {
		target, _ := os.ReadFile(r.Workspace + "/heard-late")
		return string(target) == r.Out+"/late"
	})
}
