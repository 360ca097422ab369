package runner

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/redact"
	"github.com/cordon-run/cordon/store"
)

// An Elevation asks to run a command once more with the grant that its result proposed.
type Elevation struct {
	// Run is the result's ID, or a start of it.
	Run string
	// Approve asks a person. Nil approves nothing.
	Approve func(context.Context, Proposal) (bool, error)
	// By names the person in the audit trail.
	By string
	// Ceiling, if not nil, applies besides the one that the first run had.
	Ceiling *cordon.Grant
	// Streams gives the new run its input, output, terminal and signals. The rest
	// of the command is that of the first run.
	Streams cordon.Command
}

// A Proposal is what a person needs to decide on an elevation. Its text comes
// from the command, so escape it before showing it.
type Proposal struct {
	// Command has the arguments, the folder and the added variables, unredacted.
	Command cordon.Command
	// Grant is all that the run will have beyond its policy.
	Grant cordon.Grant
	// First is the attempt that was denied. What it changed may be changed again.
	First store.Run
}

// Elevate asks for approval and then runs the same command, still confined,
// with the proposed grant added. A run can be elevated once, until it expires.
func (r *Runner) Elevate(ctx context.Context, e Elevation) (*cordon.Result, error) {
	first, err := r.Store.Run(ctx, e.Run)
	if errors.Is(err, store.ErrNoRun) {
		return nil, &cordon.Refusal{Gate: cordon.GateGrant, Message: fmt.Sprintf("no single run has the id %q", e.Run), Hint: "`cordon runs` lists them"}
	}
	if err != nil {
		return nil, r.unrecorded(ctx, err)
	}
	j := &job{streams: e.Streams, elevates: first.ID, redactor: redact.New(nil)}
	j.Args, j.Dir, j.Policy.Workspace = first.Args, first.Dir, first.Workspace
	result, err := r.elevate(ctx, j, e, first)
	if errors.Is(err, store.ErrNoOffer) {
		err = r.noOffer(ctx, first)
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		return nil, r.refuse(ctx, j, refusal)
	}
	return result, err
}

func (r *Runner) elevate(ctx context.Context, j *job, e Elevation, first store.Run) (*cordon.Result, error) {
	offer, err := r.Store.Offer(ctx, first.ID)
	if err != nil {
		return nil, err
	}
	if j.terms, err = decodeTerms(offer.Payload); err != nil {
		return nil, err
	}
	j.redactor = redact.New(j.Args, os.Environ(), j.Env)
	j.Granted = j.Granted.Plus(j.Wanted)
	j.grant = &j.Granted
	if err := j.admit(e.Ceiling); err != nil {
		return nil, err
	}
	if err := r.approve(ctx, j, e, first); err != nil {
		return nil, err
	}
	// Again, as a path can become a link while the person thinks.
	if err := j.admit(e.Ceiling); err != nil {
		return nil, err
	}
	// The boundary comes first here, so that a refusal does not use up the offer.
	j.Policy = access.Widen(j.Policy, j.Wanted)
	prepared, err := r.Backend.Prepare(ctx, j.command(), j.Policy)
	if err != nil {
		return nil, err
	}
	defer prepared.Close()
	recording, err := r.Store.Begin(ctx, j.request(), j.recordedPolicy())
	if errors.Is(err, store.ErrNoOffer) {
		return nil, err
	}
	if err != nil {
		return nil, r.unrecorded(ctx, err)
	}
	return r.execute(ctx, j, prepared, recording)
}

// admit checks all that is granted against the run's ceiling and the given one.
func (j *job) admit(ceiling *cordon.Grant) error {
	policy := j.Policy
	for _, limit := range []*cordon.Grant{&j.Policy.Ceiling, ceiling} {
		if limit == nil {
			continue
		}
		policy.Ceiling = *limit
		rules, err := access.Compile(policy, j.Env)
		if err == nil {
			err = rules.Admit(j.Granted)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (r *Runner) approve(ctx context.Context, j *job, e Elevation, first store.Run) error {
	approved := false
	if e.Approve != nil {
		var err error
		proposal := Proposal{Command: cordon.Command{Args: j.Args, Dir: j.Dir, Env: j.Added}, Grant: j.Granted, First: first}
		if approved, err = e.Approve(ctx, proposal); err != nil {
			return err
		}
	}
	if err := r.Store.Answer(ctx, first.ID, store.Approval{Approved: approved, By: e.By, Grant: *j.recordedGrant(j.grant)}); err != nil {
		return r.unrecorded(ctx, err)
	}
	if !approved {
		return &cordon.Refusal{Gate: cordon.GateApproval, Message: "the elevation was not approved", Hint: "it stays on offer until it expires"}
	}
	return nil
}

func (r *Runner) noOffer(ctx context.Context, run store.Run) error {
	if now, err := r.Store.Run(ctx, run.ID); err == nil {
		run = now
	}
	refusal := &cordon.Refusal{Gate: cordon.GateGrant, Hint: "run the command again to get a new offer"}
	switch {
	case run.ElevatedBy != "":
		refusal.Message = fmt.Sprintf("the elevation of run %s was already used, by run %s", run.ID, run.ElevatedBy)
	case run.Elevation != nil:
		refusal.Message = fmt.Sprintf("the elevation of run %s has expired", run.ID)
	case run.Restricted:
		refusal.Message = fmt.Sprintf("nothing that run %s was denied can be granted", run.ID)
		refusal.Hint = "`cordon show " + run.ID + "` lists the denials, and `cordon policy` the ceiling"
	default:
		refusal.Message, refusal.Hint = fmt.Sprintf("run %s has no denial to lift", run.ID), "`cordon runs` shows which runs can be elevated"
	}
	return refusal
}
