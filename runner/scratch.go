package runner

import (
	"context"
	"path/filepath"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/internal/host/statedir"
	"github.com/cordon-run/cordon/internal/policy/access"
)

// Scratch adjusts a scratch run.
type Scratch struct {
	// Keep leaves the folder for review.
	Keep bool
}

// RunScratch is [Runner.Run] in a fresh private folder, which is removed
// afterwards. The result lists the log files in it.
//
// The policy's workspace is not writable and may be any folder. Relative paths
// in the policy still start there, and its standing grants apply.
func (r *Runner) RunScratch(
	ctx context.Context, cmd cordon.Command, policy cordon.Policy, scratch Scratch,
) (*cordon.Result, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	j := r.newJob(cmd, policy)
	j.Scratch, j.Keep = true, scratch.Keep
	return r.start(ctx, j)
}

// scratchStep moves the job to a fresh private directory.
func (r *Runner) scratchStep(j *job) step {
	if !j.Scratch {
		return step{}
	}
	s := &scratchRun{runner: r, job: j}
	return step{
		check:      s.create,
		editPolicy: s.editPolicy,
		editRecord: func(request *trail.Request) { request.Scratch = j.movedTo },
		review:     s.review,
		editOffer:  s.editOffer,
	}
}

// A scratchRun is the state of [Runner.scratchStep].
type scratchRun struct {
	runner *Runner
	job    *job
	// kept is set only once the command has run, so that a refused run leaves nothing.
	kept bool
}

func (s *scratchRun) create(ctx context.Context) error {
	j := s.job
	if err := access.CheckMove(j.Policy); err != nil {
		return err
	}
	scratch, err := statedir.NewScratch(s.runner.trail().Dir(), j.Keep)
	if err != nil {
		return s.runner.unrecorded(ctx, err)
	}
	j.movedTo = scratch.Workspace
	j.Dir = scratch.Workspace
	j.onRelease(func() { _ = scratch.Close(s.kept) }) // the next sweep removes what is left
	return nil
}

func (s *scratchRun) editPolicy(policy *cordon.Policy) {
	if s.job.movedTo != "" {
		*policy = access.Move(*policy, s.job.movedTo)
	}
}

func (s *scratchRun) review(result *cordon.Result) {
	dir := s.job.movedTo
	s.kept = s.job.Keep
	if s.kept {
		result.Kept = dir
	}
	result.Logs, result.LogsOmitted = capture.ListLogs(dir)
	if !s.runner.safe(ToolReadLog) {
		for i := range result.Logs {
			result.Logs[i].Tail = ""
		}
	}
	grant := result.Elevation
	if grant == nil {
		return
	}
	// Another run would have another directory.
	inside := func(path string) bool { return paths.Within(path, dir) }
	grant.Write = slices.DeleteFunc(grant.Write, inside)
	grant.Read = slices.DeleteFunc(grant.Read, inside)
	if grant.Empty() {
		result.Elevation = nil
	}
}

// editOffer keeps only what lies outside this directory, as another run has another.
func (s *scratchRun) editOffer(next *terms) {
	inside := func(path string) bool { return !filepath.IsAbs(path) || paths.Within(path, s.job.movedTo) }
	next.Before.Changed = slices.DeleteFunc(next.Before.Changed, inside)
	next.Granted.Write = slices.DeleteFunc(slices.Clone(next.Granted.Write), inside)
}
