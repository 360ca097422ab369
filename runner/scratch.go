package runner

import (
	"context"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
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
func (r *Runner) RunScratch(ctx context.Context, cmd cordon.Command, policy cordon.Policy, scratch Scratch) (*cordon.Result, error) {
	j := r.newJob(cmd, policy)
	j.Scratch, j.Keep = true, scratch.Keep
	return r.start(ctx, j)
}

func (r *Runner) makeScratch(ctx context.Context, j *job) (err error) {
	if !j.Scratch {
		return nil
	}
	if err := access.CheckMove(j.Policy); err != nil {
		return err
	}
	if j.scratch, err = statedir.NewScratch(r.trail().Dir(), j.Keep); err != nil {
		return r.unrecorded(ctx, err)
	}
	j.Dir = j.scratch.Workspace
	j.held = append(j.held, func() { _ = j.scratch.Close(j.kept) }) // the next sweep removes what is left
	return nil
}

func (r *Runner) reviewScratch(j *job, result *cordon.Result) {
	if j.scratch == nil {
		return
	}
	if j.kept = j.Keep; j.kept {
		result.Kept = j.folder()
	}
	result.Logs, result.LogsOmitted = capture.ListLogs(j.folder())
	for i := 0; i < len(result.Logs) && !r.safe(ToolReadLog); i++ {
		result.Logs[i].Tail = ""
	}
	// Another run would have another folder.
	if grant := result.Elevation; grant != nil {
		inside := func(path string) bool { return paths.Within(path, j.folder()) }
		if grant.Write, grant.Read = slices.DeleteFunc(grant.Write, inside), slices.DeleteFunc(grant.Read, inside); grant.Empty() {
			result.Elevation = nil
		}
	}
}
