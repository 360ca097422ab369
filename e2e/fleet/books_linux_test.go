package fleet

import (
	"encoding/json"
	"net/http"
	"testing"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/testing/fixture"
	"github.com/cordon-run/cordon/internal/testing/fleettest"
)

// books compares three accounts of all that has happened: the witness's, the audit chain's and the clients'.
func (r *rig) books(t *testing.T) {
	starts, records, statuses := map[string][]fleettest.Event{}, map[string]record{}, map[cordon.Status]int{}
	for _, event := range r.b.Audit(t) {
		if event.Kind != "accept" && event.Kind != "start" {
			continue
		}
		if _, known := records[event.Run]; !known {
			records[event.Run] = final(t, r.a, event.Run)
			statuses[records[event.Run].Status]++
		}
		if name := r.witness.nameIn(event.Body.Args); event.Kind == "start" && name != "" {
			starts[name] = append(starts[name], event)
		}
	}
	seen := r.witness.seen()
	for name, calls := range seen {
		switch {
		case len(calls) > 1:
			t.Errorf("%s ran %d times", name, len(calls))
		case len(starts[name]) != 1 || starts[name][0].Time.After(calls[0]):
			t.Errorf("%s ran at %v, and its start records are %+v", name, calls[0], starts[name])
		}
	}
	answers := map[int]int{}
	for name, answer := range r.stream.answers {
		var told record
		answers[answer.Status]++
		switch _ = json.Unmarshal(answer.Body, &told); {
		case records[told.ID].ID == "":
			t.Errorf("%s was last answered with no run that is on record: %v", name, answer)
		case answer.Status == http.StatusOK:
			if told.must(t, name); len(seen[name]) != 1 || records[told.ID].Status != cordon.StatusExited {
				t.Errorf("%s succeeded, with %d calls and the record %s", name, len(seen[name]), fixture.JSON(records[told.ID]))
			}
		case answer.Status == http.StatusServiceUnavailable && len(seen[name]) == 0: // the store went between its acceptance and its start
		case told.Failure == nil:
			t.Errorf("%s: %v", name, answer)
		case !told.Failure.MayHaveRun && len(seen[name]) > 0:
			t.Errorf("%s ran, and its client was told %v", name, answer)
		}
	}
	t.Logf("%d commands were executed; the records are %v, and the stream's answers %v", len(seen), statuses, answers)
}
