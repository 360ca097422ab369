package runner

import (
	"bytes"
	"context"
	"errors"
	"io"
	"reflect"

	"github.com/cordon-run/cordon"
)

// maxQuestions is how often one run may ask. More would only wear a person down.
const maxQuestions = 50

// runAsking runs the command, and puts its blocked calls to a person if it can.
func (r *Runner) runAsking(ctx context.Context, j *job, prepared cordon.Prepared) (*cordon.Result, error) {
	holding, can := prepared.(cordon.Holding)
	if !can || !j.Policy.Ask {
		return prepared.Run(ctx)
	}
	var all cordon.Grant
	left := maxQuestions
	result, err := holding.RunAsking(ctx, func(ctx context.Context, q cordon.Question) cordon.Grant {
		if left--; left < 0 {
			j.declined = true
			return cordon.Grant{}
		}
		granted, err := r.askInPlace(ctx, j, q)
		// Nobody is there, so the next question would only wait as long.
		if refusal, ok := errors.AsType[declined](err); ok && refusal.unanswered {
			left = 0
		}
		// If the command ended with a call still waiting, it can yet be run again.
		j.declined = j.declined || err != nil && ctx.Err() == nil
		all = all.Plus(granted)
		return granted
	})
	if result != nil && !all.Empty() {
		result.Granted, j.Granted = &all, j.Granted.Plus(all)
	}
	return result, err
}

func (r *Runner) askInPlace(ctx context.Context, j *job, q cordon.Question) (granted cordon.Grant, err error) {
	request := j.question(KindContinue, j.id)
	request.Denials, request.Grant = q.Denials, q.Grant
	// The ceiling of an elevation may be lower than the one that the backend knows.
	if request.Lifts, err = j.admit(q.Grant); err != nil {
		request.Grant = q.Exact
		if request.Lifts, err = j.admit(q.Exact); err != nil {
			return cordon.Grant{}, err
		}
	}
	if !reflect.DeepEqual(request.Grant, q.Exact) {
		request.Exact = q.Exact
	}
	if granted, err = r.decide(ctx, j, request); err == nil {
		_, err = j.admit(granted)
	}
	if err != nil {
		return cordon.Grant{}, err
	}
	return granted, nil
}

// retry offers another run for what could not be granted in place, for as long as a person agrees.
func (r *Runner) retry(ctx context.Context, j *job, result *cordon.Result) (*cordon.Result, error) {
	for j.Policy.Ask && !j.declined && result.Elevation != nil && result.Status == cordon.StatusExited && !j.input.cut {
		streams := j.streams
		if len(j.input.data) > 0 {
			streams.Stdin = io.MultiReader(bytes.NewReader(j.input.data), streams.Stdin)
		}
		j = &job{streams: streams, ceiling: j.ceiling}
		next, err := r.elevateJob(ctx, j, result.ID, true, "the blocked call could not go on in place, so the command has to run again")
		if _, refused := errors.AsType[*cordon.Refusal](err); refused {
			break // it is on record, and the offer stands
		}
		if result = next; err != nil {
			return result, err
		}
	}
	return result, nil
}
