package daemon

import (
	"testing"

	"golang.org/x/sys/unix"

	"github.com/cordon-run/cordon/internal/linux/boundary"
)

func TestARunThatIsOverKeepsItsLogAndNotItsBoundary(t *testing.T) {
	request := &buildRequest{}
	request.Command.ID = "one"
	r := newRun(&boundary.Boundary{}, request, nil)
	r.relay, r.background = newRelay(request, nil), true
	close(r.over)
	d := &daemon{runs: []*run{r}}
	d.retire(r)
	_, _ = r.log.Write([]byte("late"))

	d.runs[0].terminate(unix.SIGKILL) // as the sandbox does when it stops
	report, err := d.background("one", true)
	if err != nil || report.Output != "late" || report.Running {
		t.Errorf("got %+v, %v", report, err)
	}
	if d.runs[0].boundary != nil || len(d.describe().Ended) != 1 {
		t.Errorf("it keeps %+v", d.runs[0])
	}
}
