// Package runner is the one path that every run takes: gates, approval, the
// audit record, and only then a backend.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/store"
)

// A Runner runs commands on a backend and records them. It is safe for
// concurrent use.
type Runner struct {
	Backend cordon.Backend
	Store   *store.Store
	// Approver may be nil. Requests then only wait in the store.
	Approver Approver
	// Levels has the tools that are not [LevelSafe].
	Levels map[Tool]Level
	// Scripts is off until it is set, as to [DefaultScripts].
	Scripts Scripts
	// Patience is how long a request waits for its answer. Zero means five minutes.
	Patience time.Duration
	// Expiry is how long a run can be elevated after it ends. Zero means an hour.
	Expiry        time.Duration
	PreviewLimits PreviewLimits
}

func (r *Runner) trail() *trail.Trail { return (*trail.Trail)(r.Store) }

// Run runs a command under a policy and the workspace's standing grants. No
// command starts before its record is on disk.
//
// With [cordon.Policy.Ask] a blocked call waits for an answer. If one could not
// wait, Run asks to run the command again, and returns the last result.
//
// A [*cordon.Refusal] means that it did not start. A result comes together with
// an error if ctx ended the run, or if its outcome could not be recorded.
func (r *Runner) Run(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (*cordon.Result, error) {
	return r.start(ctx, r.newJob(cmd, policy))
}

// Refuse records that a front end refused a command before it came to [Runner.Run].
// It returns the refusal.
func (r *Runner) Refuse(ctx context.Context, cmd cordon.Command, workspace string, refusal *cordon.Refusal) error {
	return r.refuse(ctx, r.newJob(cmd, cordon.Policy{Workspace: workspace}), refusal)
}

func (r *Runner) start(ctx context.Context, j *job) (*cordon.Result, error) {
	j.takeCaller(ctx)
	result, err := r.attempt(ctx, j)
	if err != nil {
		return result, err
	}
	return r.retry(ctx, j, result)
}

func (r *Runner) attempt(ctx context.Context, j *job) (*cordon.Result, error) {
	defer j.release()
	if err := r.gates(ctx, j); err != nil {
		return nil, r.refuse(ctx, j, err)
	}
	// The boundary is built while the record is being written.
	var recording *trail.Recording
	begun := make(chan error, 1)
	go func() {
		var err error
		recording, err = r.trail().Begin(ctx, j.id, j.request(), j.recordedPolicy())
		begun <- err
	}()
	prepared, err := r.prepare(ctx, j)
	if beginErr := <-begun; beginErr != nil {
		if err == nil {
			_ = prepared.Close()
		}
		return nil, r.unrecorded(ctx, beginErr)
	}
	if err != nil {
		return nil, j.fail(ctx, recording, err)
	}
	return r.execute(ctx, j, prepared, recording)
}

// gates is all of them but the audit record.
func (r *Runner) gates(ctx context.Context, j *job) error {
	if err := r.settle(ctx, j); err != nil {
		return err
	}
	if r.safe(j.tool()) {
		return r.placeScript(ctx, j, false)
	}
	// Nobody is asked about a run that would be refused anyway.
	if _, err := j.admit(cordon.Grant{}); err != nil {
		return err
	}
	if err := r.approveCall(ctx, j, j.question(KindCall, j.id)); err != nil {
		return err
	}
	// One may have ended while the person thought.
	if err := r.loadStanding(ctx, j); err != nil {
		return err
	}
	return r.placeScript(ctx, j, true)
}

// settle is the gates before an approval. After them it is known what would run.
func (r *Runner) settle(ctx context.Context, j *job) error {
	for _, step := range []func(context.Context, *job) error{r.firstGates, r.checkSandbox, r.checkPreview, r.makeScratch, r.loadStanding, r.planScript} {
		if err := step(ctx, j); err != nil {
			return err
		}
	}
	return nil
}

// execute runs a prepared command, closes it, and records the outcome.
func (r *Runner) execute(ctx context.Context, j *job, prepared cordon.Prepared, recording *trail.Recording) (result *cordon.Result, err error) {
	closeBoundary := sync.OnceValue(prepared.Close)
	defer closeBoundary() //nolint:errcheck // the result stands
	if j.streams.Started != nil {
		j.streams.Started(j.id)
	}
	if err := recording.Confirm(ctx); err != nil {
		_ = closeBoundary() // at once, as recording this may take as long again
		return nil, j.fail(ctx, recording, r.unrecorded(ctx, err))
	}
	if j.view != nil {
		result, err = r.runPreview(ctx, j, prepared, closeBoundary)
	} else {
		result, err = r.runAsking(ctx, j, prepared)
	}
	if result == nil {
		return nil, j.fail(ctx, recording, cmp.Or(err, errors.New("the backend gave no result")))
	}
	go closeBoundary() //nolint:errcheck // alongside the record, and waited for above
	result.ID = j.id
	r.reviewScratch(j, result)
	offer, offerErr := j.offer(result, cmp.Or(r.Expiry, time.Hour))
	recorded, recipe, recipeErr := j.recordedOutcome(*result, r.trail().KeepsOutput())
	if saveErr := errors.Join(offerErr, recipeErr, recording.Finish(context.WithoutCancel(ctx), recorded, recipe, offer)); saveErr != nil {
		result.Elevation = nil
		err = errors.Join(err, fmt.Errorf("the command ran, but its outcome could not be recorded: %w", saveErr))
	}
	result.TrailReplaced = recording.Replaced()
	return result, err
}

// unrecorded returns the refusal for a store that failed, or nil if it did not.
func (r *Runner) unrecorded(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), error(&cordon.Refusal{
		Gate: cordon.GateAudit, Message: "the run cannot be recorded, so it was not started: " + err.Error(), Hint: r.trail().Hint(err),
	}))
}

// recorded returns the run with this ID, or with an ID that starts so.
func (r *Runner) recorded(ctx context.Context, id string, gate cordon.Gate) (trail.Run, error) {
	run, err := r.trail().Run(ctx, id)
	if errors.Is(err, trail.ErrNoRun) {
		return run, &cordon.Refusal{Gate: gate, Message: fmt.Sprintf("no single run has the id %.80q", id), Hint: "`cordon runs` lists them"}
	}
	return run, r.unreadable(ctx, err)
}

// unreadable is unrecorded for what only reads.
func (r *Runner) unreadable(ctx context.Context, err error) error {
	if err == nil {
		return nil
	}
	return cmp.Or(ctx.Err(), error(&cordon.Refusal{
		Gate: cordon.GateAudit, Message: "the audit trail cannot be read: " + err.Error(), Hint: r.trail().Hint(err),
	}))
}
