package trail

import (
	"context"
	"encoding/json"
	"time"

	"github.com/cordon-run/cordon"
)

const kindCarriedOut = "carried-out"

// A CarriedOut says how an approved apply or undo went.
type CarriedOut struct {
	Request string `json:"request"`
	// Error is nil if it was done.
	Error *cordon.Refusal `json:"error,omitempty"`
}

// NoteCarriedOut records it under the request's run.
func (t *Trail) NoteCarriedOut(ctx context.Context, run string, c CarriedOut) error {
	return t.note(ctx, kindCarriedOut, run, c)
}

// Answered is what the trail has about one request.
type Answered struct {
	// Waiting says that a process still wants the answer.
	Waiting bool
	// Approval is nil if no answer is on record.
	Approval *Approval
	Time     time.Time
	// CarriedOut is set once an approved apply or undo has ended.
	CarriedOut *CarriedOut
	// Refusal is the first that an elevation of the run has met since the answer.
	Refusal *cordon.Refusal
}

// Answered looks up a request, whose run need not be on record yet.
func (t *Trail) Answered(ctx context.Context, run, request string) (a Answered, err error) {
	// First and by itself: a process records the answer before it lets go of the request.
	var held []string
	err = t.read(ctx, func(tx *txn) error {
		ids, err := tx.strings("SELECT id FROM requests WHERE id = ? AND tenant = ?", request, t.options.Tenant)
		if err == nil {
			held, err = t.whereHeld(tx, ids, true, 0)
		}
		return err
	})
	if err != nil || run == "" {
		return a, err
	}
	err = t.read(ctx, func(tx *txn) error {
		a = Answered{}
		return t.events(tx, run, func(e *event) error { return a.apply(e, request) })
	})
	a.Waiting = len(held) > 0 && a.Approval == nil
	return a, err
}

func (a *Answered) apply(e *event, request string) error {
	switch e.Kind {
	case kindApproval:
		d, err := e.decision()
		if d.Approval.Request == request {
			a.Approval, a.Time = &d.Approval, d.Time
		} else if a.Refusal == nil && a.isFollowedBy(d.Approval) {
			a.Refusal = d.Approval.Refusal
		}
		return err
	case kindCarriedOut:
		var c CarriedOut
		err := json.Unmarshal(e.Body, &c)
		if c.Request == request {
			a.CarriedOut = &c
		}
		return err
	}
	return nil
}

// isFollowedBy reports whether later is a refusal, with no request of its own, of what was approved.
func (a *Answered) isFollowedBy(later Approval) bool {
	return a.Approval != nil && later.Request == "" && later.Kind == a.Approval.Kind
}
