package trail

import (
	"bytes"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
)

func deniedWrite(target string) cordon.Activity {
	return cordon.Activity{Denials: []cordon.Denial{{Op: cordon.OpWrite, Target: target, Count: 1}}}
}

func TestActivityStandsInForAResultAndThenAddsToIt(t *testing.T) {
	for name, e := range engines() {
		for _, omitted := range []int{0, 1} {
			trail := e.open(t, t.TempDir(), Options{})
			recording, err := trail.Begin(t.Context(), "run", Request{}, cordon.Policy{})
			fixture.Must(t, err)
			for _, background := range []bool{false, true} {
				log := trail.ActivityLog("run", background, strings.NewReplacer("secret", "x").Replace)
				for _, target := range []string{"/a", "/secret", "/a"} {
					log.Add(deniedWrite(target))
					fixture.Must(t, log.Flush())
				}
				log.Close()
			}
			runs, err := trail.Search(t.Context(), Filter{Restricted: true})
			fixture.Must(t, err)
			if d := runs[0].Denials; len(d) != 2 || d[0].Count != 2 || d[1].Target != "/x" || !runs[0].Restricted {
				t.Errorf("%s, while it runs: %+v", name, runs[0])
			}
			result := cordon.Result{Status: cordon.StatusExited, Denials: deniedWrite("/a").Denials, DenialsOmitted: omitted}
			fixture.Must(t, recording.Finish(t.Context(), result, nil, nil))
			run, err := trail.Run(t.Context(), "run")
			fixture.Must(t, err)
			if len(run.Denials) != 1 || len(run.Unlisted.Denials) != omitted || len(run.Background.Denials) != 2 {
				t.Errorf("%s, at the end: %+v", name, run)
			}
			if v, err := trail.Verify(t.Context(), ""); err != nil || !v.OK || v.Events != 8 {
				t.Errorf("%s: %+v, %v", name, v, err)
			}
		}
	}
}

func TestAFloodOfActivityStaysWithinItsBudget(t *testing.T) {
	trail := engines()["sqlite"].open(t, t.TempDir(), Options{})
	_, err := trail.Begin(t.Context(), "run", Request{}, cordon.Policy{})
	fixture.Must(t, err)
	log := trail.ActivityLog("run", false, strings.Clone)
	log.timer = time.NewTimer(time.Hour) // so that the test has the clock
	defer log.Close()
	now, long := time.Now(), strings.Repeat("x", 1000)
	const rounds = 20
	for round := range rounds {
		for n := range 500 {
			log.Add(deniedWrite(fmt.Sprint("/", round, "/", n, long)))
		}
		now = now.Add(slowPause)
		fixture.Must(t, log.write(now))
	}
	log.Add(deniedWrite("/after"))
	fixture.Must(t, log.write(now.Add(slowPause)))
	var export bytes.Buffer
	fixture.Must(t, trail.Export(t.Context(), &export))
	most := activityBurst + (rounds+2)*int(slowPause.Seconds())*activityRate
	if export.Len() < activityBurst || export.Len() > most || !strings.Contains(export.String(), `"/after"`) {
		t.Errorf("%d bytes for a budget of %d, or the denial after the flood is missing", export.Len(), most)
	}
}
