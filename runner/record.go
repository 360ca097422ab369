package runner

import (
	"context"
	"errors"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Whatever goes from a job to the store passes through this file, or a step's editRecord, and loses its secrets.

func (j *job) request() trail.Request {
	cmd := j.planned(cordon.Command{})
	request := trail.Request{
		Args:      j.recordedArgs(cmd.Args),
		Dir:       j.redactor.Name(cmd.Dir),
		Workspace: j.redactor.Name(j.Policy.Workspace),
		Elevates:  j.elevates,
		Replays:   j.replays,
		Grant:     j.recordedGrant(j.Granted),
		Standing:  j.recordedGrant(j.standing),
		By:        j.by,
	}
	j.editRecord(&request)
	for _, entry := range cmd.Env {
		name, _, _ := strings.Cut(entry, "=")
		request.Env = append(request.Env, name)
	}
	return request
}

// recordedArgs only cuts a command that was refused for its size.
func (j *job) recordedArgs(args []string) []string {
	recorded, room := []string{}, maxArguments
	for _, arg := range j.redactor.Args(args) {
		room -= min(len(arg), maxArgument) + 1
		if room < 0 {
			break
		}
		arg, _ = capture.Clip(arg, maxArgument)
		recorded = append(recorded, arg)
	}
	return recorded
}

func redacted[T any](j *job, value T) T { return bytejson.Rewrite(value, j.redactor.Name) }

func (j *job) recordedPolicy() cordon.Policy {
	p := j.Policy
	p.Workspace = redacted(j, p.Workspace)
	p.Files.Read = redacted(j, p.Files.Read)
	p.Files.Write = redacted(j, p.Files.Write)
	p.Network.Secrets = access.WithoutArguments(p.Network.Secrets)
	p.Network = redacted(j, p.Network)
	return p
}

func (j *job) recordedGrant(grant cordon.Grant) *cordon.Grant {
	if grant.Empty() {
		return nil
	}
	return redacted(j, &grant)
}

func (j *job) recordedResult(r cordon.Result) cordon.Result {
	r.Changed = redacted(j, r.Changed)
	r.Undo = redacted(j, r.Undo)
	r.SetAside = redacted(j, r.SetAside)
	r.Hints = redacted(j, r.Hints)
	r.Denials = redacted(j, r.Denials)
	r.Logs = redacted(j, r.Logs)
	r.Conflicts = redacted(j, r.Conflicts)
	r.Elevation = redacted(j, r.Elevation)
	r.Granted = redacted(j, r.Granted)
	r.Connections = redacted(j, r.Connections)
	r.Requests = redacted(j, r.Requests)
	outputs := []*string{&r.Stdout, &r.Stderr}
	for i := range r.Logs {
		outputs = append(outputs, &r.Logs[i].Tail)
	}
	hidden := j.opensHidden()
	for _, output := range outputs {
		if *output != "" && hidden {
			*output = "[redacted: the command could read a hidden place]"
		}
		*output = j.redactor.Output(*output)
	}
	return r
}

// recordedOutcome returns the result and the recipe as they are stored.
func (j *job) recordedOutcome(result cordon.Result, keepsOutput bool) (cordon.Result, []byte, error) {
	recorded := j.recordedResult(result)
	for i := 0; i < len(recorded.Logs) && !keepsOutput; i++ {
		recorded.Logs[i].Tail = ""
	}
	recipe, err := bytejson.Marshal(j.recipe(recorded, keepsOutput))
	return recorded, recipe, err
}

func (j *job) opensHidden() bool {
	policy := j.enforced()
	if len(policy.Files.Read)+len(policy.Files.Write) == 0 {
		return false
	}
	rules, err := access.Compile(policy, j.Env)
	return err != nil || rules.OpensHidden()
}

func (j *job) recordedRefusal(refusal *cordon.Refusal) *cordon.Refusal {
	return refusal.Gate.Refuse(j.redactor.Output(refusal.Hint), "%s", j.redactor.Output(refusal.Message))
}

// A recordedError has the words of the whole error, which may say more than the kind of error in it.
type recordedError struct {
	error
	kind error
}

func (e recordedError) Unwrap() error { return e.kind }

// fail ends a recording that has no result, and returns the cause. If that
// cannot be written the run shows as interrupted.
func (j *job) fail(ctx context.Context, recording *trail.Recording, cause error) error {
	recorded := errors.New(j.redactor.Output(cause.Error()))
	if failure, ok := errors.AsType[*cordon.Failure](cause); ok {
		recorded = recordedError{recorded, &cordon.Failure{
			Kind:       failure.Kind,
			Message:    j.redactor.Output(failure.Message),
			MayHaveRun: failure.MayHaveRun,
		}}
	} else if errors.Is(cause, context.Canceled) {
		recorded = recordedError{recorded, context.Canceled}
	}
	if refusal, ok := errors.AsType[*cordon.Refusal](cause); ok {
		recorded = j.recordedRefusal(refusal)
	}
	_ = recording.Fail(context.WithoutCancel(ctx), recorded)
	return cause
}

// refuse returns the cause. A refusal stands whether or not it can be recorded.
func (r *Runner) refuse(ctx context.Context, j *job, cause error) error {
	refusal, ok := errors.AsType[*cordon.Refusal](cause)
	if !ok {
		return cause
	}
	_ = r.trail().Refuse(context.WithoutCancel(ctx), j.id, j.request(), j.recordedRefusal(refusal))
	return refusal
}
