package runner

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// An Elevation asks to run a command once more with the grant that its result proposed.
type Elevation struct {
	// Run is the result's ID, or a start of it.
	Run string
	// Ceiling, if not nil, applies besides the one that the first run had.
	Ceiling *cordon.Grant
	// Ask is [cordon.Policy.Ask] for the new run.
	Ask bool
	// Keep leaves the blocked attempt's changes in place. Otherwise they are undone first, where that is possible.
	Keep bool
	// Reason is the caller's own word on why, for the person. Up to 500 bytes of it are kept.
	Reason string

	// These are as in [cordon.Command]. The rest of it is that of the first run.
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	Terminal       bool
	Signals        <-chan os.Signal
	Started        func(id string)
	Activity       func(cordon.Activity)
}

// Elevate asks for approval, takes back the blocked attempt, and runs the same command, still confined,
// with the proposed grant added. A run can be elevated once, until it expires.
func (r *Runner) Elevate(ctx context.Context, e Elevation) (*cordon.Result, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	j := e.job()
	result, err := r.elevateJob(ctx, j, e.Run, e.Ask, "")
	if err != nil {
		return result, err
	}
	return j.followUp(ctx, result)
}

// Question returns the request that [Runner.Elevate] would make, with no ID or
// times, or its refusal. It asks nobody, records nothing and leaves the offer open.
func (r *Runner) Question(ctx context.Context, e Elevation) (Request, error) {
	if err := r.usable(); err != nil {
		return Request{}, err
	}
	first, err := r.recorded(ctx, e.Run, cordon.GateGrant)
	if err != nil {
		return Request{}, err
	}
	j := e.job()
	j.follow(first)
	defer j.release()
	request, err := r.retryRequest(ctx, j, e.Ask, "")
	if errors.Is(err, trail.ErrNoOffer) {
		err = r.noOffer(ctx, first)
	}
	return request, err
}

func (e Elevation) job() *job {
	return &job{
		ceiling: e.Ceiling,
		keeps:   e.Keep,
		stated:  strings.ToValidUTF8(e.Reason[:min(len(e.Reason), 500)], ""),
		streams: cordon.Command{
			Stdin:    e.Stdin,
			Stdout:   e.Stdout,
			Stderr:   e.Stderr,
			Terminal: e.Terminal,
			Signals:  e.Signals,
			Started:  e.Started,
			Activity: e.Activity,
		},
	}
}

// follow makes the job the elevation of first.
func (j *job) follow(first trail.Run) {
	j.id, j.elevates, j.redactor = trail.NewID(), first.ID, redact.New(nil)
	if first.Script != nil {
		j.Script = &scriptTerms{} // to name the tool until the offer is read
	}
}

// elevateJob fills in a job that has only its streams and its ceiling, and runs it.
func (r *Runner) elevateJob(ctx context.Context, j *job, run string, ask bool, reason string) (*cordon.Result, error) {
	first, err := r.recorded(ctx, run, cordon.GateGrant)
	if err != nil {
		return nil, err
	}
	j.follow(first)
	j.takeCaller(ctx)
	defer j.release()
	result, err := r.elevate(ctx, j, ask, reason)
	if errors.Is(err, trail.ErrNoOffer) {
		err = r.noOffer(ctx, first)
	}
	if answer, ok := errors.AsType[declined](err); ok {
		return nil, answer.Refusal
	}
	// The refusal stands whether or not it can be recorded.
	if refusal, ok := errors.AsType[*cordon.Refusal](err); ok {
		_ = r.trail().Answer(context.WithoutCancel(ctx), first.ID, trail.Approval{
			Kind: string(KindRetry), Tool: string(j.tool()), Grant: redacted(j, j.Granted), Refusal: j.recordedRefusal(refusal),
		})
	}
	return result, err
}

func (r *Runner) elevate(ctx context.Context, j *job, ask bool, reason string) (*cordon.Result, error) {
	request, err := r.retryRequest(ctx, j, ask, reason)
	if err != nil {
		return nil, err
	}
	if err := r.approveRetry(ctx, j, request); err != nil {
		return nil, err
	}
	if err := j.acquire(ctx, true); err != nil {
		return nil, err
	}
	restore, err := r.startClean(ctx, j, request)
	if err != nil {
		return nil, err
	}
	// The boundary comes first here, so that a refusal does not use up the offer.
	prepared, err := r.prepare(ctx, j)
	if err != nil {
		restore()
		return nil, err
	}
	var recording *trail.Recording
	err = j.supersede(func() (err error) {
		recording, err = r.trail().Begin(ctx, j.id, j.request(), j.recordedPolicy())
		if errors.Is(err, trail.ErrNoOffer) {
			return err
		}
		return r.unrecorded(ctx, err)
	})
	if err != nil {
		_ = prepared.Close()
		if !errors.Is(err, trail.ErrNoOffer) { // or another elevation has started on the clean files
			restore()
		}
		if recording != nil {
			return nil, j.fail(ctx, recording, err)
		}
		return nil, err
	}
	return r.execute(ctx, j, prepared, recording)
}

// retryRequest reads the offer into the job, and takes it through the gates up to the approval.
func (r *Runner) retryRequest(ctx context.Context, j *job, ask bool, reason string) (Request, error) {
	if refusal := r.enabled(j.tool()); refusal != nil {
		return Request{}, refusal
	}
	offer, err := r.trail().Offer(ctx, j.elevates)
	if err != nil {
		return Request{}, err
	}
	j.terms, err = decodeTerms(offer.Payload)
	if err != nil {
		return Request{}, err
	}
	j.Policy.Host = r.Host
	j.redactor = redact.New(j.Args, j.account().Environ(), j.Env, j.Exports)
	j.Granted, j.Policy.Ask = j.Granted.Plus(j.Wanted), ask
	r.plugIn(j)
	if err := r.gates(ctx, j); err != nil {
		return Request{}, err
	}
	if err := j.checkWantedVariables(); err != nil {
		return Request{}, err
	}
	if err := r.checkInputAgain(ctx, j); err != nil {
		return Request{}, err
	}
	request := j.question(KindRetry, j.elevates)
	request.Reason = reason
	request.Denials = j.Before.Denials
	request.Grant = j.Granted
	request.Before = &j.Before
	request.Lifts, err = j.admit(j.Granted)
	if err == nil {
		r.planTakeBack(ctx, j, &request)
	}
	return request, err
}

func (r *Runner) approveRetry(ctx context.Context, j *job, request Request) error {
	if _, err := r.decide(ctx, j, request); err != nil {
		return err
	}
	// Again, as a path can become a symlink while the person thinks.
	if _, err := j.admit(j.Granted); err != nil {
		return err
	}
	return r.loadStanding(ctx, j)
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
		refusal.Message = fmt.Sprintf("the elevation of run %s has expired, or was withdrawn with the workspace's trust",
			run.ID)
	case run.Restricted:
		refusal.Message = fmt.Sprintf("nothing that run %s was denied can be granted", run.ID)
		refusal.Hint = "`cordon show " + run.ID + "` lists the denials, and `cordon policy` the ceiling"
	default:
		refusal.Message = fmt.Sprintf("run %s has no denial to lift", run.ID)
		refusal.Hint = "`cordon runs` shows which runs can be elevated"
	}
	return refusal
}
