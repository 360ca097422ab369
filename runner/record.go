package runner

import (
	"context"
	"errors"
	"reflect"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/capture"
	"github.com/cordon-run/cordon/internal/trail"
)

// Whatever goes from a job to the store passes through this file, and loses its secrets.

func (j *job) request() trail.Request {
	request := trail.Request{
		Dir: j.redactor.Name(j.Dir), Workspace: j.redactor.Name(j.Policy.Workspace),
		Elevates: j.elevates, Grant: j.recordedGrant(j.grant), Args: []string{},
	}
	// The limits only cut a command that was refused for its size.
	room := maxArguments
	for _, arg := range j.redactor.Args(j.Args) {
		if room -= min(len(arg), maxArgument) + 1; room < 0 {
			break
		}
		arg, _ = capture.Clip(arg, maxArgument)
		request.Args = append(request.Args, arg)
	}
	for _, entry := range j.Env {
		name, _, _ := strings.Cut(entry, "=")
		request.Env = append(request.Env, name)
	}
	return request
}

func (j *job) recordedPolicy() cordon.Policy {
	policy := j.Policy
	for _, part := range []any{&policy.Workspace, &policy.Files.Read, &policy.Files.Write, &policy.Network} {
		j.redactIn(part)
	}
	return policy
}

func (j *job) recordedGrant(grant *cordon.Grant) *cordon.Grant {
	if grant == nil {
		return nil
	}
	recorded := *grant
	j.redactIn(&recorded)
	return &recorded
}

func (j *job) recordedResult(result cordon.Result) cordon.Result {
	for _, output := range []*string{&result.Stdout, &result.Stderr} {
		if *output != "" && j.opensHidden() {
			*output = "[redacted: the command could read a hidden place]"
		}
		*output = j.redactor.Output(*output)
	}
	for _, part := range []any{&result.Changed, &result.SetAside, &result.Denials} {
		j.redactIn(part)
	}
	result.Elevation = j.recordedGrant(result.Elevation)
	return result
}

func (j *job) opensHidden() bool {
	if len(j.Policy.Files.Read)+len(j.Policy.Files.Write) == 0 {
		return false
	}
	rules, err := access.Compile(j.Policy, j.Env)
	return err != nil || rules.OpensHidden()
}

func (j *job) redactIn(pointer any) { rewrite(reflect.ValueOf(pointer).Elem(), j.redactor.Name) }

func (j *job) recordedRefusal(refusal *cordon.Refusal) *cordon.Refusal {
	return &cordon.Refusal{Gate: refusal.Gate, Message: j.redactor.Output(refusal.Message), Hint: j.redactor.Output(refusal.Hint)}
}

// fail ends a recording that has no result, and returns the cause. If that
// cannot be written the run shows as interrupted.
func (j *job) fail(ctx context.Context, recording *trail.Recording, cause error) error {
	recorded := errors.New(j.redactor.Output(cause.Error()))
	if refusal, ok := errors.AsType[*cordon.Refusal](cause); ok {
		recorded = j.recordedRefusal(refusal)
	}
	_ = recording.Fail(context.WithoutCancel(ctx), recorded)
	return cause
}

// refuse returns the refusal, which stands whether or not it can be recorded.
func (r *Runner) refuse(ctx context.Context, j *job, refusal *cordon.Refusal) error {
	_ = r.trail().Refuse(context.WithoutCancel(ctx), j.request(), j.recordedRefusal(refusal))
	return refusal
}
