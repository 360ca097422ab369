package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"reflect"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/redact"
	"github.com/cordon-run/cordon/internal/trail"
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

	// These are as in [cordon.Command]. The rest of it is that of the first run.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Terminal       bool
	Signals        <-chan os.Signal
}

// A Proposal is what a person needs to decide on an elevation. It is not
// redacted, and its text comes from the command, so escape it before showing it.
type Proposal struct {
	// Command has the arguments, the folder and the added variables.
	Command cordon.Command
	// Policy is the one that the denied run had.
	Policy cordon.Policy
	// Grant is all that approvals add, this one and earlier ones for the same
	// command. Lifts names the rule that each of its paths is an exception to.
	Grant cordon.Grant
	Lifts map[string]string
	// Before is the denied run, without its output. Its Changed covers every
	// attempt so far, and may happen again.
	Before cordon.Result
}

// Elevate asks for approval and then runs the same command, still confined,
// with the proposed grant added. A run can be elevated once, until it expires.
func (r *Runner) Elevate(ctx context.Context, e Elevation) (*cordon.Result, error) {
	first, err := r.trail().Run(ctx, e.Run)
	if errors.Is(err, trail.ErrNoRun) {
		return nil, &cordon.Refusal{Gate: cordon.GateGrant, Message: fmt.Sprintf("no single run has the id %q", e.Run), Hint: "`cordon runs` lists them"}
	}
	if err != nil {
		return nil, r.unrecorded(ctx, err)
	}
	j := &job{
		streams:  cordon.Command{Stdin: e.Stdin, Stdout: e.Stdout, Stderr: e.Stderr, Terminal: e.Terminal, Signals: e.Signals},
		elevates: first.ID, redactor: redact.New(nil), grant: &cordon.Grant{},
	}
	result, err := r.elevate(ctx, j, e, first)
	if errors.Is(err, trail.ErrNoOffer) {
		err = r.noOffer(ctx, first)
	}
	// The refusal stands whether or not it can be recorded.
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		_ = r.trail().Answer(context.WithoutCancel(ctx), first.ID,
			trail.Approval{By: e.By, Grant: *j.recordedGrant(j.grant), Refusal: j.recordedRefusal(refusal)})
	}
	return result, err
}

func (r *Runner) elevate(ctx context.Context, j *job, e Elevation, first trail.Run) (*cordon.Result, error) {
	offer, err := r.trail().Offer(ctx, first.ID)
	if err != nil {
		return nil, err
	}
	if j.terms, err = decodeTerms(offer.Payload); err != nil {
		return nil, err
	}
	j.redactor = redact.New(j.Args, os.Environ(), j.Env)
	j.Granted = j.Granted.Plus(j.Wanted)
	j.grant = &j.Granted
	rules, err := j.admit(e.Ceiling)
	if err != nil {
		return nil, err
	}
	if err := r.approve(ctx, j, e, rules); err != nil {
		return nil, err
	}
	// Again, as a path can become a link while the person thinks.
	if _, err := j.admit(e.Ceiling); err != nil {
		return nil, err
	}
	// The boundary comes first here, so that a refusal does not use up the offer.
	j.Policy = access.Widen(j.Policy, j.Wanted)
	prepared, err := r.Backend.Prepare(ctx, j.command(), j.Policy)
	if err != nil {
		return nil, err
	}
	defer prepared.Close()
	recording, err := r.trail().Begin(ctx, j.request(), j.recordedPolicy())
	if errors.Is(err, trail.ErrNoOffer) {
		return nil, err
	}
	if err != nil {
		return nil, r.unrecorded(ctx, err)
	}
	return r.execute(ctx, j, prepared, recording)
}

// admit checks all that is granted against the run's ceiling and the given one,
// and returns the rules of the denied run.
func (j *job) admit(ceiling *cordon.Grant) (rules *access.Rules, err error) {
	for _, dir := range []string{j.Policy.Workspace, j.Dir} {
		if paths.Canonical(dir) != dir {
			return nil, &cordon.Refusal{Gate: cordon.GatePolicy, Message: dir + " has become a link", Hint: "run the command again where you mean it to run"}
		}
	}
	policy := j.Policy
	for _, limit := range []*cordon.Grant{&j.Policy.Ceiling, ceiling} {
		if limit == nil {
			continue
		}
		policy.Ceiling = *limit
		if rules, err = access.Compile(policy, j.Env); err == nil {
			err = rules.Admit(j.Granted)
		}
		if err != nil {
			return nil, err
		}
	}
	return rules, nil
}

func (r *Runner) approve(ctx context.Context, j *job, e Elevation, rules *access.Rules) (err error) {
	proposal := Proposal{
		Command: cordon.Command{Args: j.Args, Dir: j.Dir, Env: j.Added},
		Policy:  j.Policy, Grant: j.Granted, Lifts: map[string]string{}, Before: j.Before,
	}
	for _, path := range slices.Concat(j.Granted.Read, j.Granted.Write, j.Granted.Sockets) {
		proposal.Lifts[path] = rules.Lifted(path)
	}
	for _, path := range j.Granted.Sockets {
		proposal.Lifts[path] = access.RuleSocket
	}
	// Copies, so that the approver cannot change what runs.
	rewrite(reflect.ValueOf(&proposal).Elem(), strings.Clone)
	approved := false
	if e.Approve != nil {
		if approved, err = e.Approve(ctx, proposal); err != nil {
			return err
		}
	}
	if !approved {
		return &cordon.Refusal{Gate: cordon.GateApproval, Message: "the elevation was not approved", Hint: "it stays on offer until it expires"}
	}
	if err := r.trail().Answer(ctx, j.elevates, trail.Approval{Approved: true, By: e.By, Grant: *j.recordedGrant(j.grant)}); err != nil {
		return r.unrecorded(ctx, err)
	}
	return nil
}

func (r *Runner) noOffer(ctx context.Context, run trail.Run) error {
	if now, err := r.trail().Run(ctx, run.ID); err == nil {
		run = now
	}
	refusal := &cordon.Refusal{Gate: cordon.GateGrant, Hint: "run the command again to get a new offer"}
	switch {
	case run.ElevatedBy != "":
		refusal.Message = fmt.Sprintf("the elevation of run %s was already used, by run %s", run.ID, run.ElevatedBy)
	case run.Elevation != nil:
		refusal.Message = fmt.Sprintf("the elevation of run %s has expired, or was withdrawn with the workspace's trust", run.ID)
	case run.Restricted:
		refusal.Message = fmt.Sprintf("nothing that run %s was denied can be granted", run.ID)
		refusal.Hint = "`cordon show " + run.ID + "` lists the denials, and `cordon policy` the ceiling"
	default:
		refusal.Message, refusal.Hint = fmt.Sprintf("run %s has no denial to lift", run.ID), "`cordon runs` shows which runs can be elevated"
	}
	return refusal
}
