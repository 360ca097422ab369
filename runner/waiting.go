package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// A filed request is one as it waits in the store, with its grants as the audit trail may have them.
type filed struct {
	Format   int     `json:"format"`
	Request  Request `json:"request"`
	Recorded Request `json:"recorded"`
}

const filedFormat = 1

// pollEvery is how often a waiting process looks for an answer from another.
const pollEvery = 40 * time.Millisecond

// A declined error is a refusal that is on record as a request's answer.
type declined struct {
	*cordon.Refusal
	unanswered bool
}

func (d declined) Unwrap() error { return d.Refusal }

func plainRefusal(err error) error {
	if answer, ok := errors.AsType[declined](err); ok {
		return answer.Refusal
	}
	return err
}

// decide waits for a request's answer, and returns what was granted or else an error.
func (r *Runner) decide(ctx context.Context, j *job, request Request) (cordon.Grant, error) {
	request.ID, request.Time = cmp.Or(request.ID, trail.NewID()), time.Now().UTC()
	request.Expires = request.Time.Add(cmp.Or(r.ApprovalTimeout, defaultApprovalTimeout))
	recorded := Request{Grant: request.Grant, Exact: request.Exact, File: request.File}
	f := filed{Format: filedFormat, Request: request, Recorded: redacted(j, recorded)}
	f.Recorded.Stated = j.redactor.Output(request.Stated)
	payload, err := bytejson.Marshal(f)
	if err != nil {
		return cordon.Grant{}, err
	}
	waiting, err := r.trail().Wait(ctx, request.ID, trail.Offer{Payload: payload, Expires: request.Expires})
	if err != nil {
		return cordon.Grant{}, r.unrecorded(ctx, err)
	}
	durable := context.WithoutCancel(ctx)
	defer waiting.Close(durable)

	standing := &release{runner: r, job: j, filed: f}
	if !standing.try(ctx) {
		answer, refusal := r.await(ctx, j, waiting, standing, request)
		if refusal != nil {
			refusal = j.recordedRefusal(refusal)
		}
		// Whichever answer reached the store first is the one that counts.
		if err := r.record(durable, f, answer, refusal); err != nil && !errors.Is(err, trail.ErrNotWaiting) {
			return cordon.Grant{}, r.unrecorded(ctx, err)
		}
	}
	switch approval, err := waiting.Answer(durable); {
	case err != nil:
		return cordon.Grant{}, r.unrecorded(ctx, err)
	case ctx.Err() != nil:
		return cordon.Grant{}, ctx.Err()
	case approval == nil:
		return cordon.Grant{}, unanswered(request)
	case !approval.Approved:
		return cordon.Grant{}, declined{approval.Refusal, !time.Now().Before(request.Expires)}
	case len(approval.Standing) > 0:
		j.approver = approval.By
		return standing.granted, nil
	default:
		j.approver = approval.By
		return request.granted(approval.Exact), nil
	}
}

func unanswered(request Request) *cordon.Refusal {
	return cordon.GateApproval.Refuse("`cordon approvals` lists requests while they wait",
		"no answer came within %v", request.Expires.Sub(request.Time))
}

// await returns when the approver or the store has an answer, or time is up.
func (r *Runner) await(
	ctx context.Context, j *job, waiting *trail.Waiting, standing *release, request Request,
) (Answer, *cordon.Refusal) {
	asking, cancel := context.WithDeadlineCause(ctx, request.Expires, unanswered(request))
	defer cancel()
	asking, settle := context.WithCancelCause(asking)
	defer settle(nil)
	asking = r.withNotify(asking, j, request)
	var answer Answer
	var failure error
	var answered chan struct{}
	if r.Approver == nil {
		Unattended(asking)
	} else {
		answered = make(chan struct{})
		go func() {
			defer close(answered)
			// A copy, so that the approver cannot change what runs.
			answer, failure = r.Approver.Approve(asking, bytejson.Rewrite(request, strings.Clone))
		}()
	}
	grantTicks := time.Tick(5 * pollEvery)
	for ticks := time.Tick(pollEvery); asking.Err() == nil; {
		select {
		case <-asking.Done():
		case <-grantTicks:
			standing.try(asking) // the next tick sees its answer
		case <-ticks:
			if approval, _ := waiting.Answer(asking); approval != nil {
				settle(answeredElsewhere(approval))
			}
		case <-answered:
			failure = cmp.Or(failure, answer.check(request))
			if asking.Err() != nil {
				break
			}
			if failure == nil {
				return answer, nil
			}
			refusal := cordon.GateApproval.Refuse("", "the approver failed: %v", failure)
			errors.As(failure, &refusal)
			return Answer{By: answer.By}, refusal
		}
	}
	// A prompt needs a moment to leave the terminal. One that ignores ctx is left behind.
	if answered != nil {
		select {
		case <-answered:
		case <-time.After(time.Second):
		}
	}
	if ctx.Err() != nil {
		return Answer{}, cordon.GateApproval.Refuse("", "nothing waits for the answer any more")
	}
	return Answer{}, unanswered(request)
}

// answeredElsewhere is the cause that an approver's context ends with.
func answeredElsewhere(approval *trail.Approval) error {
	if approval.Approved {
		return fmt.Errorf("approved by %s", approval.By)
	}
	return fmt.Errorf("denied by %s", approval.By)
}

func (a Answer) check(request Request) error {
	switch {
	case !a.Approved || a.Until.IsZero():
		return nil
	case request.Grant.Empty():
		return cordon.GateArguments.Refuse("approve it once",
			"this request is for one call, and a standing grant names paths or hosts")
	case !a.Until.After(time.Now()) || a.Until.Year() > 9999:
		return cordon.GateArguments.Refuse("give a time that is yet to come",
			"a grant cannot stand until %s", a.Until.Format(time.DateTime))
	}
	return nil
}

func (r *Runner) record(ctx context.Context, f filed, answer Answer, refusal *cordon.Refusal) error {
	request := f.Request
	approval := trail.Approval{
		Request:  request.ID,
		Kind:     string(request.Kind),
		Tool:     string(request.Tool),
		File:     f.Recorded.File,
		Stated:   f.Recorded.Stated,
		Approved: answer.Approved,
		By:       answer.By,
		Exact:    answer.Exact,
		Grant:    f.Recorded.granted(answer.Exact),
		Refusal:  refusal,
	}
	var standing *trail.Standing
	switch {
	case !answer.Approved && refusal == nil:
		approval.Refusal = cordon.GateApproval.Refuse("a person said no", "the request was not approved")
	case answer.Approved && !answer.Until.IsZero():
		approval.Until, approval.Workspace = answer.Until.UTC(), request.Workspace
		standing = &trail.Standing{
			ID: request.ID, Workspace: request.Workspace, Grant: request.granted(answer.Exact), Lifts: request.Lifts,
			By: answer.By, Time: time.Now().UTC(), Expires: approval.Until,
		}
	}
	return r.trail().Decide(ctx, request.Run, approval, standing)
}

func (r *Runner) filed(ctx context.Context) (all []filed, err error) {
	payloads, err := r.trail().Requests(ctx)
	for _, payload := range payloads {
		// One of a newer Cordon cannot be shown whole, so it cannot be answered here.
		if f := (filed{}); bytejson.Unmarshal(payload, &f) == nil && f.Format == filedFormat {
			all = append(all, f)
		}
	}
	return all, err
}

// Waiting returns the requests that wait for an answer, in any process, oldest first.
func (r *Runner) Waiting(ctx context.Context) ([]Request, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	all, err := r.filed(ctx)
	requests := []Request{}
	for _, f := range all {
		requests = append(requests, f.Request)
	}
	return requests, err
}

// Answer answers the waiting request with this ID, or with an ID that starts so, and returns it.
func (r *Runner) Answer(ctx context.Context, id string, answer Answer) (Request, error) {
	if err := r.usable(); err != nil {
		return Request{}, err
	}
	all, err := r.filed(ctx)
	if err != nil {
		return Request{}, err
	}
	f, found := only(all, id, func(f filed) string { return f.Request.ID })
	if found {
		err = answer.check(f.Request)
		if err == nil {
			err = r.record(ctx, f, answer, nil)
		}
	}
	if !found || errors.Is(err, trail.ErrNotWaiting) {
		err = cordon.GateArguments.Refuse(
			"it may have been answered or have expired; `cordon approvals` lists the ones that wait",
			"no single waiting request has the id %.80q", id)
	}
	return f.Request, err
}

// only returns the item whose id starts with prefix, if there is just one.
func only[T any](items []T, prefix string, id func(T) string) (found T, ok bool) {
	matches := 0
	for _, item := range items {
		if prefix != "" && strings.HasPrefix(id(item), prefix) {
			found, matches = item, matches+1
		}
	}
	return found, matches == 1
}
