package store

import (
	"context"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// The statuses of a recorded run that has no result. One that was cancelled before it started has
// [cordon.StatusCanceled].
const (
	StatusQueued      = trail.StatusQueued
	StatusRunning     = trail.StatusRunning
	StatusRefused     = trail.StatusRefused
	StatusFailed      = trail.StatusFailed
	StatusLost        = trail.StatusLost        // its backend crashed or hung up
	StatusInterrupted = trail.StatusInterrupted // Cordon died before the end
)

// ErrNoRun means that an ID, or the start of one, names no single run.
var ErrNoRun = trail.ErrNoRun

// A Run is what the store has on one run, with its secrets redacted. Its text comes from
// the command, so escape it before showing it.
type Run struct {
	ID     string
	Time   time.Time
	Status cordon.Status

	Args           []string
	Dir, Workspace string
	// Elevates is the run whose offer this one took up, and Replays the one that it repeats.
	Elevates, Replays string

	// Result is nil if the run has none, or none yet. Only [Store.Run] fills in its output, as far as that is kept.
	Result *cordon.Result
	// Error says why the run was refused or failed.
	Error *cordon.Refusal
	// Policy is given by [Store.Run] only, and is nil for a run that an early gate refused.
	Policy *cordon.Policy

	// OfferExpires is set while the run can be elevated, and ElevatedBy once it was.
	OfferExpires time.Time
	ElevatedBy   string
}

// Runs is `cordon runs`: the newest first, and at most limit of them if that is positive.
func (s *Store) Runs(ctx context.Context, limit int) ([]Run, error) {
	stored, err := (*trail.Trail)(s).Runs(ctx, limit)
	if err != nil {
		return nil, err
	}
	runs := make([]Run, len(stored))
	for i, run := range stored {
		runs[i] = exportedRun(run)
	}
	return runs, nil
}

// Run is `cordon show`: the run with this ID, or with an ID that starts so, or else [ErrNoRun].
// It is for the person, and passes no gate. To give a model a run's output, use the runner's Tail.
func (s *Store) Run(ctx context.Context, id string) (Run, error) {
	stored, err := (*trail.Trail)(s).Run(ctx, id)
	if err != nil {
		return Run{}, err
	}
	return exportedRun(stored), nil
}

func exportedRun(stored trail.Run) Run {
	run := Run{
		ID:           stored.ID,
		Time:         stored.Time,
		Status:       stored.Status,
		Args:         stored.Args,
		Dir:          stored.Dir,
		Workspace:    stored.Workspace,
		Elevates:     stored.Elevates,
		Replays:      stored.Replays,
		Error:        stored.Error,
		Policy:       stored.Policy,
		OfferExpires: stored.OfferExpires,
		ElevatedBy:   stored.ElevatedBy,
	}
	if stored.ExitCode != nil {
		run.Result = &stored.Result
	}
	return run
}
