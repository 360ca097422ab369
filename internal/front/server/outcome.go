package server

import (
	"errors"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/front/service"
	"github.com/cordon-run/cordon/runner"
)

// An outcome is what became of a request. All of it is from the audit trail.
type outcome struct {
	State  string          `json:"state" jsonschema:"waiting, approved, denied, unanswered, or unknown if nothing waits and no answer is on record"`
	Answer *trail.Approval `json:"answer,omitempty"`
	Time   time.Time       `json:"time,omitzero" jsonschema:"When it was answered"`
	Done   bool            `json:"done,omitempty" jsonschema:"An approved apply or undo was made"`
	Error  *cordon.Refusal `json:"error,omitempty" jsonschema:"Why what was approved did not happen"`
	Run    *runState       `json:"run,omitempty" jsonschema:"The run that waited, or the one that an elevation started"`
	Final  bool            `json:"final" jsonschema:"Nothing more will be recorded"`
}

type runState struct {
	ID         string        `json:"id"`
	Status     cordon.Status `json:"status"`
	ExitCode   *int          `json:"exit_code"`
	Restricted bool          `json:"restricted"`
}

func getOutcome(c *call, _ none) (outcome, error) {
	id := c.r.PathValue("id")
	a, err := c.tenant.Trail.Answered(c.ctx, id, c.r.PathValue("request"))
	switch {
	case err != nil:
		return outcome{}, service.Unrecorded(err)
	case a.Waiting:
		return outcome{State: "waiting"}, nil
	case a.Approval == nil:
		return outcome{State: "unknown", Final: true}, nil
	}
	o := outcome{State: stateOf(*a.Approval), Answer: a.Approval, Time: a.Time}
	err = c.addSequel(&o, id, a)
	o.Error = c.worded(o.Error)
	return o, err
}

func stateOf(a trail.Approval) string {
	switch {
	case a.Approved:
		return "approved"
	case a.By != "":
		return "denied"
	}
	return "unanswered"
}

// addSequel says what has followed the answer.
func (c *call) addSequel(o *outcome, id string, a trail.Answered) error {
	kind := runner.Kind(a.Approval.Kind)
	onlyReads := runner.Tool(a.Approval.Tool) == runner.ToolReadLog
	switch {
	case kind == runner.KindContinue: // the command goes on, whatever the answer
	case !a.Approval.Approved || onlyReads:
		o.Final = true
		return nil
	case kind == runner.KindApply || kind == runner.KindUndo:
		if a.CarriedOut != nil {
			o.Final, o.Done, o.Error = true, a.CarriedOut.Error == nil, a.CarriedOut.Error
		}
		return nil
	}
	run, err := c.tenant.Trail.Run(c.ctx, id)
	if err == nil && kind == runner.KindRetry {
		if run.ElevatedBy == "" {
			o.Final, o.Error = a.Refusal != nil, a.Refusal
			return nil
		}
		run, err = c.tenant.Trail.Run(c.ctx, run.ElevatedBy)
	}
	if errors.Is(err, trail.ErrNoRun) {
		return nil // a run that waited to start is recorded only after its answer
	} else if err != nil {
		return service.Unrecorded(err)
	}
	o.Run = &runState{run.ID, run.Status, run.ExitCode, run.Restricted}
	o.Final, o.Error = !service.Going(run), run.Error
	return nil
}
