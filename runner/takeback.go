package runner

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/files/preview"
)

// An elevation first undoes the blocked attempt, so that nothing happens twice.

// planTakeBack says in the request whether that will be done, and what remains either way.
func (r *Runner) planTakeBack(ctx context.Context, j *job, request *Request) {
	before := j.Before
	if sent := hostsReached(before); len(sent) > 0 {
		request.Remains = append(request.Remains, "it has sent data to "+textfmt.Some(sent, 5)+", and may do so again")
	}
	if before.Left == cordon.LeftRunning {
		request.Remains = append(request.Remains, "it has left background processes, which are not ended")
	}
	if j.Preview || before.Undo == nil {
		return
	}
	if j.keeps {
		request.Remains = slices.Insert(request.Remains, 0, "its changes are kept, as was asked")
		return
	}
	if left := before.Undo.LeftOut; len(left) > 0 {
		request.Remains = append(request.Remains, "its changes to "+textfmt.Some(left, 5)+" were not saved")
	}
	var err error
	request.TakesBack, err = r.takeBack(ctx, j, true)
	if err != nil {
		why := "its changes cannot be taken back: " + trimNothingChanged(messageOf(err))
		request.Remains = slices.Insert(request.Remains, 0, why)
	}
}

func hostsReached(result cordon.Result) (hosts []string) {
	for _, c := range result.Connections {
		if (c.Error == "" || c.BytesSent > 0) && !slices.Contains(hosts, c.Host) {
			hosts = append(hosts, c.Host)
		}
	}
	return hosts
}

func messageOf(err error) string {
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return refusal.Message
	}
	return err.Error()
}

// takeBack undoes the attempt, or only checks that it can. It returns false if there is nothing to undo.
func (r *Runner) takeBack(ctx context.Context, j *job, dryRun bool) (undone bool, err error) {
	s, err := r.selected(ctx, Review{Run: j.elevates})
	switch {
	case err != nil:
		return false, err
	case s.unsaved != nil:
		return false, s.unsaved
	case len(s.members) == 0:
		return false, nil
	}
	order := preview.Order{By: j.approver, Undo: true, DryRun: dryRun, Cause: preview.CauseElevation}
	_, err = r.previews(ctx).ApplySaved(ctx, s.members, order)
	if errors.Is(err, preview.ErrAlready) {
		return false, nil
	}
	return err == nil, s.explain(err)
}

// startClean does what the approved request has promised. restore is for when the new run does not start after all.
func (r *Runner) startClean(ctx context.Context, j *job, request Request) (restore func(), err error) {
	if !request.TakesBack {
		return func() {}, nil
	}
	undone, err := r.takeBack(ctx, j, false)
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		hint := fmt.Sprintf("`cordon elevate %s --keep` runs it again on the files as they are", j.elevates)
		return nil, refusal.Gate.Refuse(hint, "the blocked attempt cannot be taken back now: %s", refusal.Message)
	}
	if err != nil {
		return nil, err
	}
	j.Before.Changed, j.Before.ChangedOmitted = nil, 0
	return func() {
		if undone {
			// If this fails, `cordon show` has the undo, which `cordon apply` takes back.
			_, _ = r.Apply(context.WithoutCancel(ctx), Review{Run: j.elevates, By: j.approver})
		}
	}, nil
}
