// Package runner is the one path that every run takes: gates, approval, the
// audit record, and only then a backend.
package runner

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/access"
	"github.com/cordon-run/cordon/internal/environ"
	"github.com/cordon-run/cordon/internal/paths"
	"github.com/cordon-run/cordon/internal/redact"
	"github.com/cordon-run/cordon/internal/trail"
	"github.com/cordon-run/cordon/store"
)

// A Runner runs commands on a backend and records them. It is safe for
// concurrent use.
type Runner struct {
	Backend cordon.Backend
	Store   *store.Store
	// Expiry is how long a run can be elevated after it ends. Zero means an hour.
	Expiry time.Duration
}

func (r *Runner) trail() *trail.Trail { return (*trail.Trail)(r.Store) }

// A job is one attempt at a command.
type job struct {
	terms
	streams  cordon.Command
	elevates string
	grant    *cordon.Grant
	redactor *redact.Redactor
}

// Run runs a command under a policy. No command starts before its record is on disk.
//
// A [*cordon.Refusal] means that it did not start. A result comes together with
// an error if ctx ended the run, or if its outcome could not be recorded.
func (r *Runner) Run(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (*cordon.Result, error) {
	j := r.newJob(cmd, policy)
	if refusal := check(cmd, policy); refusal != nil {
		return nil, r.refuse(ctx, j, refusal)
	}
	// The boundary is built while the record is being written.
	var recording *trail.Recording
	begun := make(chan error, 1)
	go func() {
		var err error
		recording, err = r.trail().Begin(ctx, j.request(), j.recordedPolicy())
		begun <- err
	}()
	prepared, err := r.Backend.Prepare(ctx, j.command(), j.Policy)
	if err == nil {
		defer prepared.Close()
	}
	if err := <-begun; err != nil {
		return nil, r.unrecorded(ctx, err)
	}
	if err != nil {
		return nil, j.fail(ctx, recording, err)
	}
	return r.execute(ctx, j, prepared, recording)
}

// Refuse records that a front end refused a command before it came to [Runner.Run].
// It returns the refusal.
func (r *Runner) Refuse(ctx context.Context, cmd cordon.Command, workspace string, refusal *cordon.Refusal) error {
	return r.refuse(ctx, r.newJob(cmd, cordon.Policy{Workspace: workspace}), refusal)
}

func (r *Runner) newJob(cmd cordon.Command, policy cordon.Policy) *job {
	if policy.Workspace != "" {
		policy.Workspace = access.Workspace(policy)
	}
	policy.Files.Seal = slices.Concat(policy.Files.Seal, []string{r.trail().Dir()})
	j := &job{streams: cmd, terms: terms{
		Args: cmd.Args, Dir: paths.Canonical(paths.Expand(cmd.Dir, paths.Home(), policy.Workspace)), Policy: policy,
		Env: environ.Build(os.Environ(), policy.Env, cmd.Env), Added: cmd.Env,
	}}
	j.redactor = redact.New(j.Args, os.Environ(), j.Env)
	return j
}

func (j *job) command() cordon.Command {
	cmd := j.streams
	cmd.Args, cmd.Dir, cmd.Env = j.Args, j.Dir, j.Env
	return cmd
}

// Linux takes no longer argument or variable, and with the usual stack limit no more in all.
const (
	maxArgument  = 128<<10 - 1
	maxArguments = 2 << 20
)

func check(cmd cordon.Command, policy cordon.Policy) *cordon.Refusal {
	refusal := func(message, hint string) *cordon.Refusal {
		return &cordon.Refusal{Gate: cordon.GateArguments, Message: message, Hint: hint}
	}
	total := 0
	for i, text := range slices.Concat(cmd.Args, cmd.Env) {
		switch total += len(text) + 1; {
		case strings.ContainsRune(text, 0):
			return refusal("an argument or variable holds a NUL byte", "pass binary data on standard input")
		case len(text) > maxArgument || total > maxArguments:
			return refusal("the command is too long", "keep each argument under 128 KiB and all under 2 MiB, and pass the rest in a file")
		case i >= len(cmd.Args) && (text == "" || text[0] == '='):
			return refusal("a variable has no name", "write NAME or NAME=VALUE")
		}
	}
	if len(cmd.Args) == 0 || cmd.Args[0] == "" {
		return refusal("there is no program to run", "name a program, or give shell text")
	}
	var invalid *cordon.Refusal
	errors.As(access.Validate(policy), &invalid)
	return invalid
}

func (r *Runner) execute(ctx context.Context, j *job, prepared cordon.Prepared, recording *trail.Recording) (*cordon.Result, error) {
	result, err := prepared.Run(ctx)
	if result == nil {
		return nil, j.fail(ctx, recording, cmp.Or(err, errors.New("the backend gave no result")))
	}
	result.ID = recording.ID
	offer, saveErr := j.offer(result, cmp.Or(r.Expiry, time.Hour))
	if saveErr = errors.Join(saveErr, recording.Finish(context.WithoutCancel(ctx), j.recordedResult(*result), offer)); saveErr != nil {
		result.Elevation = nil
		err = errors.Join(err, fmt.Errorf("the command ran, but its outcome could not be recorded: %w", saveErr))
	}
	return result, err
}

func (r *Runner) unrecorded(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	return &cordon.Refusal{
		Gate: cordon.GateAudit, Message: "the run cannot be recorded, so it was not started: " + err.Error(),
		Hint: "make " + r.trail().Dir() + " writable and free some space there, or set CORDON_HOME to another folder",
	}
}
