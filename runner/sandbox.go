package runner

import (
	"context"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/policy/access"
)

func (r *Runner) lasting() (cordon.Lasting, error) {
	if backend, ok := cordon.As[cordon.Lasting](r.Backend); ok {
		return backend, nil
	}
	return nil, cordon.GatePolicy.Refuse("use the local backend", "this backend has no lasting sandboxes")
}

// sandboxStep puts the job in a lasting sandbox.
func (r *Runner) sandboxStep(j *job) step {
	if j.Policy.Sandbox == "" {
		return step{}
	}
	return step{
		check: func(ctx context.Context) error {
			if j.Scratch {
				return cordon.GateArguments.Refuse("leave out one of the two",
					"a scratch run has a folder of its own, so it cannot be in a lasting sandbox")
			}
			again := j.elevates != "" || j.replays != ""
			if again && j.Policy.Hooked && !r.hasSandbox(ctx, j.Policy) {
				j.Policy.Sandbox = ""
				return nil
			}
			// A backend that knows nothing of lasting sandboxes would run the job outside one.
			_, err := r.lasting()
			return err
		},
		// What an approval gives must not stay behind for other runs to use.
		editCommand:  func(cmd *cordon.Command) { cmd.Linger = j.Granted.Empty() },
		editQuestion: func(request *Request) { request.Sandbox = j.Policy.Sandbox },
	}
}

// sandboxID returns what the backend calls a policy's sandbox.
func (r *Runner) sandboxID(policy cordon.Policy) string {
	if backend, ok := cordon.As[cordon.Resuming](r.Backend); ok {
		if sandbox, found := backend.FindSandbox(policy.Workspace, policy.Sandbox); found {
			return sandbox.ID
		}
	}
	return policy.Sandbox
}

func (r *Runner) hasSandbox(ctx context.Context, policy cordon.Policy) bool {
	if r.sandboxID(policy) != policy.Sandbox {
		return true
	}
	running, _ := r.Sandboxes(ctx)
	return slices.ContainsFunc(running, func(s cordon.Sandbox) bool { return s.Name == policy.Sandbox && !s.Resumable })
}

// PublishPort makes a port of a lasting sandbox answer on the host. It is on record first.
func (r *Runner) PublishPort(ctx context.Context, sandbox string, port cordon.Port) (cordon.Port, error) {
	if err := r.usable(); err != nil {
		return port, err
	}
	backend, ok := cordon.As[cordon.Resuming](r.Backend)
	if !ok {
		return port, cordon.GatePolicy.Refuse("use the local backend", "this backend cannot publish a port later")
	}
	event := trail.SandboxEvent{Action: "publish", Name: sandbox[:min(len(sandbox), 100)], Publish: []cordon.Port{port}}
	if err := r.trail().NoteSandbox(ctx, event); err != nil {
		return port, r.unrecorded(ctx, err)
	}
	return backend.PublishPort(ctx, sandbox, port)
}

// StartSandbox starts a lasting sandbox, for runs whose [cordon.Policy.Sandbox] names it.
// It is on record first, and starts no command.
func (r *Runner) StartSandbox(ctx context.Context, sandbox cordon.Sandbox) (cordon.Sandbox, error) {
	if err := r.usable(); err != nil {
		return cordon.Sandbox{}, err
	}
	backend, err := r.lasting()
	if err != nil {
		return cordon.Sandbox{}, err
	}
	if refusal := r.enabled(ToolRunCommand); refusal != nil && r.enabled(ToolRunScript) != nil {
		return cordon.Sandbox{}, refusal
	}
	policy := cordon.Policy{Workspace: sandbox.Workspace, Host: r.Host}
	policy.Files.Seal = []string{r.trail().Dir()}
	if _, err := access.Compile(policy, nil); err != nil {
		return cordon.Sandbox{}, err
	}
	sandbox.Workspace = access.Workspace(policy)
	event := trail.SandboxEvent{
		Action:    "start",
		Name:      sandbox.Name[:min(len(sandbox.Name), 100)],
		Workspace: sandbox.Workspace,
		Publish:   sandbox.Publish,
	}
	if err := r.trail().NoteSandbox(ctx, event); err != nil {
		return cordon.Sandbox{}, r.unrecorded(ctx, err)
	}
	started, err := backend.StartSandbox(ctx, sandbox)
	if err != nil {
		event.Action, event.Error = "fail", err.Error()
		_ = r.trail().NoteSandbox(context.WithoutCancel(ctx), event) // the error stands either way
	}
	return started, err
}

// Sandboxes lists the lasting sandboxes that are running.
func (r *Runner) Sandboxes(ctx context.Context) ([]cordon.Sandbox, error) {
	if err := r.usable(); err != nil {
		return nil, err
	}
	backend, err := r.lasting()
	if err != nil {
		return []cordon.Sandbox{}, nil //nolint:nilerr // it has none
	}
	return backend.Sandboxes(ctx)
}

// StopSandbox ends a lasting sandbox and all in it, whether or not that can be recorded.
func (r *Runner) StopSandbox(ctx context.Context, name string) error {
	if err := r.usable(); err != nil {
		return err
	}
	backend, err := r.lasting()
	if err != nil {
		return err
	}
	if err := backend.StopSandbox(ctx, name); err != nil {
		return err
	}
	name, _, _ = strings.Cut(name, "@") // it may be an ID
	_ = r.trail().NoteSandbox(context.WithoutCancel(ctx), trail.SandboxEvent{Action: "stop", Name: name})
	return nil
}

// Background reports on the processes of a run in a lasting sandbox. It counts as the tool [ToolReadLog].
func (r *Runner) Background(ctx context.Context, id string) (cordon.Background, error) {
	if err := r.usable(); err != nil {
		return cordon.Background{}, err
	}
	backend, run, err := r.inSandbox(ctx, id)
	if err != nil {
		return cordon.Background{}, err
	}
	if err := r.mayRead(ctx, run); err != nil {
		return cordon.Background{}, err
	}
	return backend.Background(ctx, r.sandboxID(*run.Policy), run.ID)
}

// StopBackground ends the processes of a run in a lasting sandbox. The report
// has no output unless the level of [ToolReadLog] is safe.
func (r *Runner) StopBackground(ctx context.Context, id string) (cordon.Background, error) {
	if err := r.usable(); err != nil {
		return cordon.Background{}, err
	}
	backend, run, err := r.inSandbox(ctx, id)
	if err != nil {
		return cordon.Background{}, err
	}
	report, err := backend.StopBackground(ctx, r.sandboxID(*run.Policy), run.ID)
	if !r.safe(ToolReadLog) {
		report.Output = ""
	}
	return report, err
}

func (r *Runner) inSandbox(ctx context.Context, id string) (cordon.Lasting, trail.Run, error) {
	run, err := r.recorded(ctx, id, cordon.GateArguments)
	if err != nil {
		return nil, run, err
	}
	if run.Policy == nil || run.Policy.Sandbox == "" {
		return nil, run, cordon.GateArguments.Refuse("only a run in a lasting sandbox has background processes",
			"run %s did not start in a lasting sandbox", run.ID)
	}
	backend, err := r.lasting()
	return backend, run, err
}
