package runner

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"reflect"
	"slices"
	"time"

	"github.com/cordon-run/cordon"
)

// askStep puts blocked calls to a person: while they wait if the backend can hold them, and otherwise after the run.
func (r *Runner) askStep(j *job) step {
	if !j.Policy.Ask {
		return step{}
	}
	return step{
		wrapPrepared: func(prepared cordon.Prepared) (cordon.Prepared, error) {
			// Never looked for below a wrapper, whose Run would be skipped.
			if holding, can := prepared.(cordon.Holding); can {
				return &askingRun{Holding: holding, runner: r, job: j}, nil
			}
			if _, wrapped := r.Backend.(cordon.Wrapper); wrapped {
				return reportNoHolding(prepared, j.Policy)
			}
			return prepared, nil
		},
		followUp: func(ctx context.Context, result *cordon.Result) (*cordon.Result, error) {
			return r.retry(ctx, j, result)
		},
	}
}

// reportNoHolding makes it known that calls cannot wait, where a backend's wrapper may be why.
func reportNoHolding(prepared cordon.Prepared, policy cordon.Policy) (cordon.Prepared, error) {
	if policy.RefuseMissing {
		return nil, cordon.GatePolicy.Refuse("have the backend's wrapper use cordon.WrapRun, or turn off asking",
			"blocked calls cannot wait under this wrapped backend, and the policy refuses a run that lacks %s",
			cordon.GuaranteeHolding)
	}
	return cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		result, err := run(ctx)
		if result != nil {
			result.Enforcement.Missing = append(slices.Clip(result.Enforcement.Missing), cordon.GuaranteeHolding)
		}
		return result, err
	}), nil
}

// An askingRun is a command whose blocked calls wait for a person.
type askingRun struct {
	cordon.Holding
	runner  *Runner
	job     *job
	pace    pace
	granted cordon.Grant
}

func (a *askingRun) Run(ctx context.Context) (*cordon.Result, error) {
	result, err := a.RunAsking(ctx, a.ask)
	if result != nil && !a.granted.Empty() {
		result.Granted = &a.granted
	}
	return result, err
}

func (a *askingRun) ask(ctx context.Context, q cordon.Question) cordon.Grant {
	if wait := a.pace.take(time.Now()); wait > 0 {
		a.job.declined = true
		pause(q, wait)
		return cordon.Grant{}
	}
	granted, err := a.runner.askInPlace(ctx, a.job, q)
	refusal, refused := errors.AsType[declined](err)
	switch {
	case refused && refusal.unanswered:
		// Nobody is there, so the next question would only wait as long.
		pause(q, a.pace.unanswered(time.Now(), cmp.Or(a.runner.ApprovalTimeout, defaultApprovalTimeout)))
	case refused || err == nil:
		a.pace.answered()
	}
	// If the command ended with a call still waiting, it can yet be run again.
	if err != nil && ctx.Err() == nil {
		a.job.declined = true
	}
	a.granted = a.granted.Plus(granted)
	a.job.Granted = a.job.Granted.Plus(granted)
	return granted
}

func pause(q cordon.Question, d time.Duration) {
	if q.Pause != nil {
		q.Pause(d)
	}
}

func (r *Runner) askInPlace(ctx context.Context, j *job, q cordon.Question) (granted cordon.Grant, err error) {
	request := j.question(KindContinue, j.id)
	request.Denials, request.Grant = q.Denials, q.Grant
	request.Lifts, err = j.admit(q.Grant)
	// The ceiling of an elevation may be lower than the one that the backend knows.
	if err != nil {
		request.Grant = q.Exact
		request.Lifts, err = j.admit(q.Exact)
	}
	if err != nil {
		return cordon.Grant{}, err
	}
	if !reflect.DeepEqual(request.Grant, q.Exact) {
		request.Exact = q.Exact
	}
	granted, err = r.decide(ctx, j, request)
	if err != nil {
		return cordon.Grant{}, err
	}
	// Again, as a path can become a symlink while the person thinks.
	if _, err := j.admit(granted); err != nil {
		return cordon.Grant{}, err
	}
	return granted, nil
}

// retry offers another run for what could not be granted in place, for as long as a person agrees.
func (r *Runner) retry(ctx context.Context, j *job, result *cordon.Result) (*cordon.Result, error) {
	const reason = "the blocked call could not go on in place, so the command has to run again"
	for j.mayRetry(result) {
		streams := j.streams
		if len(j.input.data) > 0 {
			streams.Stdin = io.MultiReader(bytes.NewReader(j.input.data), streams.Stdin)
		}
		j = &job{streams: streams, ceiling: j.ceiling, keeps: j.keeps}
		next, err := r.elevateJob(ctx, j, result.ID, true, reason)
		if _, refused := errors.AsType[*cordon.Refusal](err); refused {
			break // it is on record, and the offer stands
		}
		result = next
		if err != nil {
			return result, err
		}
	}
	return result, nil
}

func (j *job) mayRetry(result *cordon.Result) bool {
	if j.declined || j.input.cut {
		return false // a person has said no, or the input cannot be given again
	}
	return result.Elevation != nil && result.Status == cordon.StatusExited
}
