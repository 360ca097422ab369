package trail

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
)

// The statuses that only a recorded run can have.
const (
	StatusQueued      cordon.Status = "queued"
	StatusLost        cordon.Status = "lost" // its backend crashed or hung up
	StatusRunning     cordon.Status = "running"
	StatusInterrupted cordon.Status = "interrupted" // Cordon died before the end
	StatusRefused     cordon.Status = "refused"
	StatusFailed      cordon.Status = "failed"
)

// A Run is all that the trail says about one request.
type Run struct {
	cordon.Result
	// ExitCode hides the result's own. It is nil for a run with no result.
	ExitCode *int `json:"exit_code"`
	Request
	Time time.Time `json:"time"`
	// Error says why a run was refused or failed.
	Error *cordon.Refusal `json:"error,omitempty"`
	// Failure is set if its backend broke down.
	Failure       *cordon.Failure `json:"failure,omitempty"`
	Approvals     []Approval      `json:"approvals,omitempty"`
	PreviewEvents []PreviewEvent  `json:"preview_events,omitempty"`
	// Background is what its processes did after the command had ended. Unlisted has the latest
	// of the denials, connections and requests that the result only counts as omitted.
	Background cordon.Activity `json:"background,omitzero"`
	Unlisted   cordon.Activity `json:"unlisted,omitzero"`
	// OfferExpires is set while the run can be elevated, and ElevatedBy once it was.
	OfferExpires time.Time `json:"offer_expires,omitzero"`
	ElevatedBy   string    `json:"elevated_by,omitempty"`
	// OutputDropped says that the output has made way for newer runs'.
	OutputDropped bool `json:"output_dropped,omitempty"`
	// Policy is given by [Trail.Run] only, as are Stdout, Stderr and Recipe.
	Policy *cordon.Policy `json:"policy,omitempty"`
	Recipe []byte         `json:"-"`
	// Intact says that the events, the policy and the output match their digests.
	Intact bool `json:"-"`

	policyDigest, outputDigest string
	abandoned                  bool
}

// ErrNoRun means that an id, or the start of one, names no single run.
var ErrNoRun = errors.New("no such run")

// Runs returns the newest runs first, at most limit of them if that is positive.
func (t *Trail) Runs(ctx context.Context, limit int) ([]Run, error) {
	return t.Search(ctx, Filter{Limit: limit})
}

// Run returns one run by its id, or by a start of the id that no other shares.
func (t *Trail) Run(ctx context.Context, id string) (Run, error) {
	var run Run
	err := t.read(ctx, func(tx *txn) error {
		const query = "SELECT id FROM runs WHERE tenant = ? AND id >= ? AND id < ? LIMIT 2"
		ids, err := tx.strings(query, t.options.Tenant, id, id+"~")
		if err != nil {
			return err
		}
		if len(ids) != 1 || id == "" {
			return ErrNoRun
		}
		run.ID = ids[0]
		return t.load(tx, &run)
	})
	if err == nil {
		err = t.settle(ctx, &run)
	}
	if err != nil {
		return Run{}, err
	}
	err = t.read(ctx, func(tx *txn) error { return t.loadAttachments(tx, &run) })
	return run, err
}

// loadAttachments adds a run's output and policy, and checks them against the digests in its events.
func (t *Trail) loadAttachments(tx *txn, run *Run) error {
	out, kept, err := t.loadOutput(tx, run.ID)
	if err != nil {
		return err
	}
	run.Stdout = out.stdout
	run.Stderr = out.stderr
	run.Recipe = []byte(out.recipe)
	run.OutputDropped = !kept && run.outputDigest != ""
	if kept && out.digest() != run.outputDigest {
		run.Intact = false
	}
	if run.policyDigest == "" {
		return nil
	}
	policy, err := t.loadPolicy(tx, run.policyDigest)
	if err != nil {
		return optional(err)
	}
	if digest(policy) != run.policyDigest {
		run.Intact = false
	}
	return bytejson.Unmarshal(policy, &run.Policy)
}

func (t *Trail) loadPolicy(tx *txn, sum string) (body []byte, err error) {
	err = tx.row("SELECT body FROM policies WHERE tenant = ? AND digest = ?", t.options.Tenant, sum).Scan(&body)
	return body, err
}

// going is true for the statuses that hold only while a process stands behind them.
func going(status cordon.Status) bool { return status == StatusRunning || status == StatusQueued }

// settle tells a run that is going from one whose Cordon died.
func (t *Trail) settle(ctx context.Context, run *Run) error {
	if !run.abandoned {
		return nil
	}
	// It may have ended since it was read.
	*run = Run{Result: cordon.Result{ID: run.ID}}
	err := t.read(ctx, func(tx *txn) error { return t.load(tx, run) })
	if run.abandoned {
		run.Status = StatusInterrupted
	}
	return err
}

func (t *Trail) load(tx *txn, run *Run) error {
	run.Status = StatusRunning
	run.Denials = []cordon.Denial{}
	run.Changed = []string{}
	run.Enforcement.Missing = []cordon.Guarantee{}
	run.Intact = true
	var activity seen
	if err := t.events(tx, run.ID, func(e *event) error {
		run.Intact = run.Intact && e.sum() == e.Hash
		if err := run.apply(e, &activity); err != nil {
			return fmt.Errorf("event %d is damaged, which `cordon audit verify` can confirm: %w", e.Seq, err)
		}
		return nil
	}); err != nil {
		return err
	}
	activity.fill(run)
	if going(run.Status) {
		held, err := t.held(tx, run.ID)
		run.abandoned = !held
		return err
	}
	var expires int64
	err := tx.row("SELECT expires FROM offers WHERE run = ? AND tenant = ? AND expires > ?",
		run.ID, t.options.Tenant, time.Now().UnixMilli()).Scan(&expires)
	if err == nil {
		run.OfferExpires = time.UnixMilli(expires).UTC()
	}
	return optional(err)
}

func (run *Run) apply(e *event, activity *seen) (err error) {
	if run.Time.IsZero() {
		run.Time, err = time.Parse(timeLayout, e.Time)
		if err != nil {
			return err
		}
	}
	switch e.Kind {
	case kindAccept:
		err = json.Unmarshal(e.Body, &run.Request)
		run.Status = StatusQueued
	case kindCancel:
		run.Status = cordon.StatusCanceled
	case kindStart:
		var body start
		err = json.Unmarshal(e.Body, &body)
		run.Status, run.Request, run.policyDigest = StatusRunning, body.Request, body.Policy
		if !body.Began.IsZero() {
			run.Time = body.Began
		}
	case kindOutcome:
		var body outcome
		err = json.Unmarshal(e.Body, &body)
		body.ID = run.ID
		run.Result, run.ExitCode, run.outputDigest = body.Result, &body.ExitCode, body.Output
	case kindRefusal:
		body := refusal{Request: &run.Request}
		err = json.Unmarshal(e.Body, &body)
		run.Status, run.Error = StatusRefused, body.Error
	case kindFailure:
		var body failure
		err = json.Unmarshal(e.Body, &body)
		run.Status, run.Error, run.Failure = body.status(), &cordon.Refusal{Message: body.Message}, body.Failure
	case kindApproval:
		var body Approval
		err = json.Unmarshal(e.Body, &body)
		run.Approvals = append(run.Approvals, body)
	case kindPreview:
		var body PreviewEvent
		err = json.Unmarshal(e.Body, &body)
		if err == nil {
			body.Time, err = time.Parse(timeLayout, e.Time)
		}
		run.PreviewEvents = append(run.PreviewEvents, body)
	case kindActivity:
		err = activity.add(e.Body)
	case kindSpent:
		var body spending
		err = json.Unmarshal(e.Body, &body)
		run.ElevatedBy = body.By
	}
	return err
}
