package service

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
)

// execute takes a run from its acceptance to its record.
func (r *Run) execute(ctx context.Context) {
	t := r.tenant
	watch, started := t.service.Telemetry.Accepted(ctx, t.Name, r.ID), false
	defer func() {
		// One run's fault must not end every tenant's.
		if panicked := recover(); panicked != nil {
			r.Result, r.Err = nil, fmt.Errorf("panic: %v", panicked)
		}
		r.leaveTurn()
		r.closeRecord(context.WithoutCancel(ctx), started)
		status, fault := r.outcome()
		watch.Ended(status, r.Result, fault)
		t.dismiss(r, true)
	}()
	r.Err = r.takeTurn(ctx)
	if r.Err != nil {
		return
	}
	through := t.Runner()
	through.Approver = runner.ApproverFunc(func(ctx context.Context, request runner.Request) (runner.Answer, error) {
		if request.Kind != runner.KindContinue {
			r.leaveTurn() // nothing runs while a person thinks
		}
		<-ctx.Done()
		return runner.Answer{}, context.Cause(ctx)
	})
	var activity func(cordon.Activity)
	if r.submission.Denials {
		activity = r.log.addDenials
	}
	r.Result, r.Err = r.submission.Start(ctx, through, cordon.Command{
		Activity: activity,
		Stdout:   r.log.writer("stdout"),
		Stderr:   r.log.writer("stderr"),
		Started: func(id string) {
			_ = r.takeTurn(ctx) // the backend sees that ctx has ended
			t.enlist(r, id)
			started = true
			watch.Started()
		},
	})
}

func (r *Run) takeTurn(ctx context.Context) error {
	if r.hasTurn.Load() {
		return nil
	}
	select {
	case r.tenant.turns <- struct{}{}:
		r.hasTurn.Store(true)
	case <-ctx.Done():
	}
	return ctx.Err()
}

func (r *Run) leaveTurn() {
	if r.hasTurn.Swap(false) {
		<-r.tenant.turns
	}
}

// closeRecord records the end of a run that the runner has made no record of, as its client is told its id.
func (r *Run) closeRecord(ctx context.Context, started bool) {
	refused, _ := errors.AsType[*cordon.Refusal](r.Err)
	if r.accepted != nil {
		defer r.accepted.Release() // with no other record it then shows as interrupted
	} else if refused != nil && refused.Gate == cordon.GateAudit {
		return // the store would only fail again
	}
	if started {
		return
	}
	if recorded, err := r.tenant.Trail.Run(ctx, r.ID); err == nil && recorded.Status != trail.StatusQueued {
		return
	}
	if refused != nil {
		command := r.submission.Command
		plain := bytejson.Rewrite(refused, redact.New(command.Args, os.Environ(), command.Env).Output)
		_ = r.tenant.Trail.Refuse(ctx, r.ID, r.submission.request(), plain)
	} else if errors.Is(r.Err, context.Canceled) {
		r.recordCancel(ctx)
	}
}

func (r *Run) recordCancel(ctx context.Context) {
	accepted := r.accepted
	if accepted == nil {
		accepted, _, _ = r.tenant.Trail.Accept(ctx, trail.Acceptance{ID: r.ID, Request: r.submission.request()})
	}
	if accepted != nil {
		_ = accepted.Cancel(ctx) // nothing has run, whether or not this is recorded
	}
}

// outcome also returns the error if it is for the operator to look into.
func (r *Run) outcome() (status cordon.Status, fault error) {
	refused, _ := errors.AsType[*cordon.Refusal](r.Err)
	failure, _ := errors.AsType[*cordon.Failure](r.Err)
	if isFault(r.Err) {
		fault = errors.New(redact.New(r.submission.Command.Args, r.submission.Command.Env).Output(r.Err.Error()))
	}
	switch {
	case r.Result != nil:
		return r.Result.Status, fault
	case refused != nil:
		return trail.StatusRefused, fault
	case failure != nil && failure.Kind == cordon.FailureLost:
		return trail.StatusLost, fault
	case fault == nil:
		return cordon.StatusCanceled, nil
	}
	return trail.StatusFailed, fault
}

// isFault tells a failure of Cordon, its store or its backend from a cancellation or an ordinary refusal.
func isFault(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) {
		return false
	}
	refused, _ := errors.AsType[*cordon.Refusal](err)
	return refused == nil || refused.Gate == cordon.GateAudit
}

// Yield gives up the turn of a run that has started and is meant to keep running, as a server is.
// A few of those would hold up all of the tenant's others. It keeps its place in the queue.
func (r *Run) Yield() { r.leaveTurn() }
