package runner

import (
	"context"
	"runtime"
	"slices"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/account"
	"github.com/cordon-run/cordon/internal/git/provenance"
)

func (r *Runner) isForeign() bool {
	_, foreign := cordon.As[cordon.Foreign](r.Backend)
	return foreign
}

// argsForBackend gives shell text to the backend's shell, as only this host can have cmd.exe.
func (r *Runner) argsForBackend(args []string) []string {
	if runtime.GOOS != "windows" || len(args) == 0 || !r.isForeign() {
		return args
	}
	text := args[len(args)-1]
	if slices.Equal(args, cordon.Shell(text).Args) {
		return []string{"bash", "-c", text}
	}
	return args
}

// foreignStep has the commits that a foreign backend sends back count as the command's.
// The local backend notes its own, as a process of a lasting sandbox can outlive its job.
func (r *Runner) foreignStep(j *job) step {
	if !r.isForeign() || j.Preview {
		return step{}
	}
	return step{wrapBackend: func(backend cordon.Backend) cordon.Backend {
		return prepareFunc(func(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
			commits, err := provenance.Begin(r.trail().Dir(), policy.Workspace, account.Of(policy.Host).Home())
			if err != nil {
				return nil, r.unrecorded(ctx, err)
			}
			j.onRelease(commits.End)
			return backend.Prepare(ctx, cmd, policy)
		})
	}}
}
