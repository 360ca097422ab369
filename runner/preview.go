package runner

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
	"github.com/cordon-run/cordon/internal/git/provenance"
)

// PreviewLimits bounds previews. A zero field takes that of [DefaultPreviewLimits].
type PreviewLimits struct {
	// MaxSize is the bytes, old and new, of the files that one changes. It also bounds a copy of the workspace.
	MaxSize int64
	// MaxTotal is that for all of a tenant's. A new one pushes out the oldest.
	MaxTotal int64
	// Lifetime is how long one can be applied, and then undone.
	Lifetime time.Duration
}

// DefaultPreviewLimits returns 2 GiB for one, 8 GiB for all, and a day.
func DefaultPreviewLimits() PreviewLimits {
	return PreviewLimits{MaxSize: 2 << 30, MaxTotal: 8 << 30, Lifetime: 24 * time.Hour}
}

// RunPreview is [Runner.Run] on a view of the workspace, whose real files stay as
// they are until [Runner.Apply]. What the command does elsewhere, or on the network, is real.
func (r *Runner) RunPreview(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (*cordon.Result, error) {
	j := r.newJob(cmd, policy)
	j.Preview = true
	return r.start(ctx, j)
}

func (r *Runner) previews(ctx context.Context) *preview.Store {
	s, own, usual := preview.NewStore(ctx, r.trail()), r.PreviewLimits, DefaultPreviewLimits()
	s.MaxSize, s.MaxTotal, s.Lifetime = cmp.Or(own.MaxSize, usual.MaxSize), cmp.Or(own.MaxTotal, usual.MaxTotal), cmp.Or(own.Lifetime, usual.Lifetime)
	return s
}

func (r *Runner) checkPreview(ctx context.Context, j *job) error {
	_, _ = r.previews(ctx).Tidy() // Previews reports what is left
	switch l := r.PreviewLimits; {
	case !j.Preview:
		return nil
	case j.Scratch:
		return badArgument("leave out one of the two", "a scratch run does not change the workspace, so it has no preview")
	case min(l.MaxSize, l.MaxTotal, int64(l.Lifetime)) < 0:
		return &cordon.Refusal{Gate: cordon.GatePolicy, Message: "a limit on previews is negative", Hint: "use zero for the default"}
	case j.elevates == "":
		return nil
	}
	// The audit trail still knows of one that has expired since.
	first, err := r.trail().Run(ctx, j.elevates)
	if err == nil && applied(first) {
		return preview.Applied(first.ID)
	}
	return r.unrecorded(ctx, err)
}

func applied(run trail.Run) (is bool) {
	for _, e := range run.PreviewEvents {
		if e.Outcome == trail.PreviewDone && (e.Action == "apply" || e.Action == "undo") {
			is = e.Action == "apply"
		}
	}
	return is
}

// prepare builds the job's boundary.
func (r *Runner) prepare(ctx context.Context, j *job) (cordon.Prepared, error) {
	if !j.Preview {
		if err := r.noteCommits(j); err != nil {
			return nil, r.unrecorded(ctx, err)
		}
		return r.Backend.Prepare(ctx, j.command(), j.enforced())
	}
	j.view = r.previews(ctx).NewView()
	j.held = append(j.held, j.view.Close)
	return j.view.Prepare(ctx, r.Backend, j.command(), j.enforced())
}

// noteCommits has the commits that a foreign backend sends back count as the command's.
// The local backend notes its own, as a process of a lasting sandbox can outlive its job.
func (r *Runner) noteCommits(j *job) error {
	if _, foreign := r.Backend.(cordon.Foreign); !foreign {
		return nil
	}
	commits, err := provenance.Begin(r.trail().Dir(), j.enforced().Workspace)
	if err == nil {
		j.held = append(j.held, commits.End)
	}
	return err
}

// runPreview is runAsking on the job's view. It closes the boundary to collect the changes.
func (r *Runner) runPreview(ctx context.Context, j *job, prepared cordon.Prepared, closeBoundary func() error) (*cordon.Result, error) {
	watched, stop := j.view.Watch(ctx)
	result, err := r.runAsking(watched, j, prepared)
	outgrown := stop()
	if result == nil {
		return nil, err
	}
	if _ = closeBoundary(); outgrown && errors.Is(err, context.Canceled) {
		err = nil
	}
	result.ID = j.id
	return result, errors.Join(err, j.view.Finish(result, j.enforced(), outgrown))
}
