package runner

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/preview"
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
	if err := r.usable(); err != nil {
		return nil, err
	}
	j := r.newJob(cmd, policy)
	j.Preview = true
	return r.start(ctx, j)
}

func (r *Runner) previews(ctx context.Context) *preview.Store {
	own, defaults := r.PreviewLimits, DefaultPreviewLimits()
	s := preview.NewStore(ctx, r.trail(), r.Host)
	s.MaxSize = cmp.Or(own.MaxSize, defaults.MaxSize)
	s.MaxTotal = cmp.Or(own.MaxTotal, defaults.MaxTotal)
	s.Lifetime = cmp.Or(own.Lifetime, defaults.Lifetime)
	return s
}

// previewStep runs the job on a view of the workspace. Any other run only tidies the kept previews.
func (r *Runner) previewStep(j *job) step {
	if !j.Preview {
		return step{check: r.tidyPreviews}
	}
	p := &previewRun{runner: r, job: j}
	return step{
		check:        p.check,
		editCommand:  func(cmd *cordon.Command) { cmd.Linger = false }, // a preview ends with its command
		editQuestion: func(request *Request) { request.Preview = true },
		editRecord:   func(request *trail.Request) { request.Previewed = true },
		wrapBackend:  p.wrapBackend,
		wrapPrepared: p.wrapPrepared,
		supersede:    func(record func() error) error { return p.store.Replace(j.elevates, j.approver, record) },
		editOffer:    p.editOffer,
	}
}

// tidyPreviews drops expired previews, and finishes or rolls back an apply that a crash cut short.
func (r *Runner) tidyPreviews(ctx context.Context) error {
	_, _ = r.previews(ctx).Tidy() // Previews reports what is left
	return nil
}

// A previewRun is the state of [Runner.previewStep], and the [cordon.Prepared] that runs on its view.
type previewRun struct {
	runner    *Runner
	job       *job
	store     *preview.Store
	view      *preview.View
	prepared  cordon.Prepared
	closeOnce func() error
}

func (p *previewRun) check(ctx context.Context) error {
	r, j := p.runner, p.job
	_ = r.tidyPreviews(ctx)
	limits := r.PreviewLimits
	switch {
	case j.Scratch:
		return cordon.GateArguments.Refuse("leave out one of the two",
			"a scratch run does not change the workspace, so it has no preview")
	case min(limits.MaxSize, limits.MaxTotal, int64(limits.Lifetime)) < 0:
		return cordon.GatePolicy.Refuse("use zero for the default", "a limit on previews is negative")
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

func (p *previewRun) wrapBackend(backend cordon.Backend) cordon.Backend {
	return prepareFunc(func(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
		p.store = p.runner.previews(ctx)
		p.view = p.store.NewView()
		p.job.onRelease(p.view.Close)
		return p.view.Prepare(ctx, backend, cmd, policy)
	})
}

func (p *previewRun) wrapPrepared(prepared cordon.Prepared) (cordon.Prepared, error) {
	p.prepared = prepared
	p.closeOnce = sync.OnceValue(prepared.Close)
	return p, nil
}

// Run ends a command that outgrows the view, and collects its changes.
func (p *previewRun) Run(ctx context.Context) (*cordon.Result, error) {
	watched, stop := p.view.Watch(ctx)
	result, err := p.prepared.Run(watched)
	outgrown := stop()
	if result == nil {
		return nil, err
	}
	_ = p.Close() // nothing may change the view while it is read
	if outgrown && errors.Is(err, context.Canceled) {
		err = nil
	}
	result.ID = p.job.id
	return result, errors.Join(err, p.view.Finish(result, p.job.enforced(), outgrown))
}

func (p *previewRun) Close() error { return p.closeOnce() }

// editOffer leaves out the changes to the view, which an elevation starts without.
func (p *previewRun) editOffer(next *terms) {
	next.Before.Changed = slices.DeleteFunc(next.Before.Changed, p.view.Holds)
	next.Before.ChangedOmitted = 0
}

func applied(run trail.Run) bool {
	action, _ := lastOrder(run)
	return action == "apply"
}
