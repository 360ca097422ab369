package runner

// This file is the path of every run, in order:
//
//	gates      the tool is enabled; the arguments and the policy are sound
//	approval   if the tool's level is ask
//	prepare    Backend.Prepare builds the boundary while the audit record is written
//	execute    Prepared.Run, and then the result is recorded
//
// Whatever else a run can be, such as a preview or a skill's script, is a [step].

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/startup"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Run runs a command under a policy and the workspace's standing grants. No
// command starts before its record is on disk.
//
// With [cordon.Policy.Ask] a blocked call waits for an answer. If one could not
// wait, Run asks to run the command again, and returns the last result.
//
// A [*cordon.Refusal] means that it did not start. A result comes together with
// an error if ctx ended the run, or if its outcome could not be recorded.
func (r *Runner) Run(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (*cordon.Result, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	return r.start(ctx, r.newJob(cmd, policy))
}

func (r *Runner) start(ctx context.Context, j *job) (*cordon.Result, error) {
	j.takeCaller(ctx)
	result, err := r.attempt(ctx, j)
	if err != nil {
		return result, err
	}
	return j.followUp(ctx, result)
}

// attempt takes a job along the path once.
func (r *Runner) attempt(ctx context.Context, j *job) (*cordon.Result, error) {
	r.plugIn(j)
	defer j.release()
	if err := r.gates(ctx, j); err != nil {
		return nil, r.refuse(ctx, j, err)
	}
	if err := r.approval(ctx, j); err != nil {
		return nil, r.refuse(ctx, j, err)
	}
	prepared, recording, err := r.recordAndPrepare(ctx, j)
	if err != nil {
		return nil, err
	}
	return r.execute(ctx, j, prepared, recording)
}

// gates are the checks that come before an approval. After them it is known what would run.
func (r *Runner) gates(ctx context.Context, j *job) error {
	if r.Backend == nil {
		return errNoBackend
	}
	if refusal := r.enabled(j.tool()); refusal != nil {
		return refusal
	}
	// A policy is recorded without its Host, so an elevation or a replay would have another.
	if j.Policy.Host != r.Host {
		return cordon.GatePolicy.Refuse("set Runner.Host instead", "the policy has a Host that is not the runner's")
	}
	if err := j.checkCall(ctx); err != nil {
		return err
	}
	if err := j.check(ctx); err != nil {
		return err
	}
	if err := r.loadStanding(ctx, j); err != nil {
		return err
	}
	return j.plan(ctx)
}

// checkCommand is the gates of the arguments and of the policy.
func (j *job) checkCommand() error {
	if err := checkArguments(j.Args, j.Added); err != nil {
		return err
	}
	return access.Validate(j.Policy)
}

// Linux takes no longer argument or environment variable, and with the usual stack limit no more in all.
const (
	maxArgument  = 128<<10 - 1
	maxArguments = 2 << 20
)

func checkArguments(args, env []string) error {
	total := 0
	for i, text := range slices.Concat(args, env) {
		total += len(text) + 1
		switch {
		case strings.ContainsRune(text, 0):
			return cordon.GateArguments.Refuse("pass binary data on standard input", "an argument or variable holds a NUL byte")
		case len(text) > maxArgument || total > maxArguments:
			return cordon.GateArguments.Refuse(
				"keep each argument under 128 KiB and all under 2 MiB, and pass the rest in a file",
				"the command is too long")
		case i >= len(args) && (text == "" || text[0] == '='):
			return cordon.GateArguments.Refuse("write NAME or NAME=VALUE", "a variable has no name")
		}
	}
	if len(args) == 0 || args[0] == "" {
		return cordon.GateArguments.Refuse("name a program, or give shell text", "there is no program to run")
	}
	return nil
}

// approval asks a person if the tool's level is ask, and then lets the steps take what the run needs.
func (r *Runner) approval(ctx context.Context, j *job) error {
	if r.safe(j.tool()) {
		return j.acquire(ctx, false)
	}
	// Nobody is asked about a run that would be refused anyway.
	if _, err := j.admit(cordon.Grant{}); err != nil {
		return err
	}
	if err := r.approveCall(ctx, j, j.question(KindCall, j.id)); err != nil {
		return err
	}
	// A standing grant may have ended while the person thought.
	if err := r.loadStanding(ctx, j); err != nil {
		return err
	}
	return j.acquire(ctx, true)
}

// recordAndPrepare writes the audit record while the boundary is being built. It returns both or neither.
func (r *Runner) recordAndPrepare(ctx context.Context, j *job) (cordon.Prepared, *trail.Recording, error) {
	var recording *trail.Recording
	var recordErr error
	var writing sync.WaitGroup
	writing.Add(1)
	write := sync.OnceFunc(func() {
		go func() {
			defer writing.Done()
			startup.GrowStack()
			recording, recordErr = r.trail().Begin(ctx, j.id, j.request(), j.recordedPolicy())
		}()
	})
	backstop := time.AfterFunc(longestDeferral, write)
	if !r.defersRecord() {
		write()
	}
	prepared, err := r.prepare(startup.OnYield(ctx, write), j)
	backstop.Stop()
	write()
	writing.Wait()

	if recordErr != nil {
		if err == nil {
			_ = prepared.Close()
		}
		return nil, nil, r.unrecorded(ctx, recordErr)
	}
	if err != nil {
		return nil, nil, j.fail(ctx, recording, err)
	}
	return prepared, recording, nil
}

// longestDeferral keeps a run whose boundary is slow to come from being unlisted meanwhile.
const longestDeferral = 10 * time.Millisecond

// numCPU is replaced by tests.
var numCPU = runtime.NumCPU

// defersRecord reports whether the record should wait until the backend yields. With two
// CPUs, the backend's two processes need both, and the record would delay them by as long as it takes.
func (r *Runner) defersRecord() bool {
	_, yields := cordon.As[startup.Yielder](r.Backend)
	return yields && numCPU() == 2
}

// prepare builds the boundary, and starts nothing.
func (r *Runner) prepare(ctx context.Context, j *job) (cordon.Prepared, error) {
	prepared, err := j.wrapBackend(r.Backend).Prepare(ctx, j.command(), j.enforced())
	if err != nil {
		return nil, err
	}
	return j.wrapPrepared(prepared)
}

// execute runs a prepared command, closes its boundary, and records the outcome.
func (r *Runner) execute(
	ctx context.Context, j *job, prepared cordon.Prepared, recording *trail.Recording,
) (*cordon.Result, error) {
	closeBoundary := sync.OnceValue(prepared.Close)
	defer closeBoundary() //nolint:errcheck // the result stands
	if j.streams.Started != nil {
		j.streams.Started(j.id)
	}
	if err := recording.Confirm(ctx); err != nil {
		_ = closeBoundary() // at once, as recording this may take as long again
		return nil, j.fail(ctx, recording, r.unrecorded(ctx, err))
	}

	result, err := prepared.Run(ctx)
	if result == nil {
		return nil, j.fail(ctx, recording, cmp.Or(err, errors.New("the backend gave no result")))
	}

	go closeBoundary() //nolint:errcheck // alongside the record, and waited for above
	result.ID = j.id
	j.review(result)
	if saveErr := r.recordResult(ctx, j, recording, result); saveErr != nil {
		result.Elevation = nil // there is no offer to take up
		err = errors.Join(err, fmt.Errorf("the command ran, but its outcome could not be recorded: %w", saveErr))
	}
	result.TrailReplaced = recording.Replaced()
	return result, err
}

// recordResult stores the redacted result, what a replay needs, and the offer of an elevation if there is one.
func (r *Runner) recordResult(ctx context.Context, j *job, recording *trail.Recording, result *cordon.Result) error {
	offer, offerErr := j.offer(result, cmp.Or(r.Expiry, defaultExpiry))
	recorded, recipe, recipeErr := j.recordedOutcome(*result, r.trail().KeepsOutput())
	finishErr := recording.Finish(context.WithoutCancel(ctx), recorded, recipe, offer)
	return errors.Join(offerErr, recipeErr, finishErr)
}

// plugIn gives a job its steps. A feature that the job does not use adds an empty one. Each
// kind of hook is called in this order, so the gates of an earlier step refuse first, and the
// wrappers of a later one are further out.
func (r *Runner) plugIn(j *job) {
	j.steps = steps{
		r.endedGrantsStep(j),
		r.hookedStep(j),
		r.askStep(j),
		r.sandboxStep(j),
		r.scriptStep(j),
		r.previewStep(j),
		r.scratchStep(j),
		r.savingStep(j),
		r.foreignStep(j),
		r.variablesStep(j),
		r.secretsStep(j),
		r.exportsStep(j),
		r.activityStep(j),
	}
}
