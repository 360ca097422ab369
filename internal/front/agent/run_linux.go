package agent

import (
	"context"
	"slices"
	"sync"
	"time"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/bytejson"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/files/undo"
	"github.com/cordon-run/cordon/internal/linux/boundary"
	"github.com/cordon-run/cordon/internal/policy/denials"
)

type agentBackend interface {
	PrepareAgent(
		context.Context, cordon.Command, cordon.Policy, *boundary.Agent,
	) (cordon.Prepared, *boundary.Boundary, error)
}

// A Run is the backend for one agent. It puts what the agent itself changes on record piece by piece,
// so that each can be undone while the agent goes on, and in its place among the shell commands.
type Run struct {
	Home    *Home
	Backend cordon.Backend
	Trail   *trail.Trail

	extras *boundary.Agent
	policy cordon.Policy
	id     string
	began  time.Time

	mu sync.Mutex
	// inside is set while the agent runs.
	inside *boundary.Boundary
	// own is the first piece, which stays with the agent's own record.
	own *undo.Piece
	// told has the count of each denial when the model was last told.
	told    map[string]int
	inTool  bool
	failure error
	hints   []string
}

// Prepare is [cordon.Backend.Prepare].
func (r *Run) Prepare(ctx context.Context, cmd cordon.Command, policy cordon.Policy) (cordon.Prepared, error) {
	backend, ok := r.Backend.(agentBackend)
	if !ok {
		return nil, cordon.GatePolicy.Refuse("add --backend local", "a whole agent runs only on the local backend")
	}
	r.extras, r.policy, r.id = r.Home.extras(), policy, cmd.ID
	r.began = time.Now().Add(-10 * time.Millisecond) // files have their times from a coarser clock
	prepared, inside, err := backend.PrepareAgent(ctx, cmd, policy, r.extras)
	if err != nil {
		return nil, err
	}
	return cordon.WrapRun(prepared, func(ctx context.Context, run cordon.RunFunc) (*cordon.Result, error) {
		r.mu.Lock()
		r.inside = inside
		r.mu.Unlock()
		watching, stop := context.WithCancel(ctx)
		defer stop()
		go r.watch(watching)
		result, err := run(ctx)
		r.finish(context.WithoutCancel(ctx), result)
		return result, err
	}), nil
}

// watch goes on until ctx ends. An agent runs for hours, and an editor outside may run git at any time,
// so what it plants in a repository cannot wait for its end.
func (r *Run) watch(ctx context.Context) {
	ticker := time.NewTicker(pinInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			r.whileRunning(func() {
				r.restorePins()
				r.inside.SweepWorkspaceIfIdle()
			})
		}
	}
}

func (r *Run) finish(ctx context.Context, result *cordon.Result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	defer func() { r.inside = nil }()
	if result == nil {
		return
	}
	r.cut(ctx, "")
	r.restorePins()
	result.Hints = append(result.Hints, r.hints...)
	result.Elevation = nil // it would start the agent again without its keys and its channel
	r.checkState(result)
	result.Changed = slices.DeleteFunc(result.Changed, func(path string) bool {
		return paths.WithinAny(path, r.extras.State)
	})
	if r.own != nil {
		result.Changed, result.ChangedOmitted = firstChanges(r.own.Changed)
		result.Undo = r.own.Undo
	}
	if r.failure != nil {
		result.Hints = append(result.Hints, "some edits are not on record, and cannot be undone: "+r.failure.Error())
	}
}

func (r *Run) checkState(result *cordon.Result) {
	state, changed := r.extras.SharedState, result.Changed
	if result.ChangedOmitted > 0 || slices.Contains(result.Enforcement.Missing, cordon.GuaranteeChanged) {
		changed = state
	}
	r.Home.removeEscapingLinks(state, changed, r.began)
}

func firstChanges(changed []string) (listed []string, omitted int) {
	const most = 1000
	return changed[:min(len(changed), most)], max(len(changed)-most, 0)
}

// whileRunning does nothing before the agent has started, or once it has ended.
func (r *Run) whileRunning(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.inside != nil {
		do()
	}
}

func (r *Run) beforeCommand(ctx context.Context) {
	r.whileRunning(func() {
		r.cut(ctx, "")
		r.passOverDenials()
	})
}

func (r *Run) beforeTool(ctx context.Context) {
	r.whileRunning(func() {
		r.cut(ctx, "")
		r.passOverDenials()
		r.inTool = true
	})
}

func (r *Run) afterTool(ctx context.Context, tool string) (denied []cordon.Denial) {
	r.whileRunning(func() {
		r.restorePins()
		r.inside.SweepWorkspace()
		r.cut(ctx, tool)
		r.passOverDenials()
		denied, r.inTool = r.newDenials(), false
	})
	return denied
}

// passOverDenials keeps from the model what no tool has caused. Codex does not tell of a tool
// that has failed, so that one's denials wait for the end of the next.
func (r *Run) passOverDenials() {
	if !r.inTool {
		r.newDenials()
	}
}

func (r *Run) newDenials() (fresh []cordon.Denial) {
	seen := r.inside.Snapshot(false)
	denials.DropProbes(seen)
	counts := map[string]int{}
	for _, denial := range seen.Denials {
		key := string(denial.Op) + " " + denial.Target
		counts[key] = denial.Count
		if denial.Count > r.told[key] {
			fresh = append(fresh, denial)
		}
	}
	r.told = counts
	return fresh
}

// cut puts the agent's changes so far on record, as those of a tool if one is named.
func (r *Run) cut(ctx context.Context, tool string) {
	piece, saves := r.inside.Cut(trail.NewID())
	switch {
	case !saves:
	case piece.Run == r.id:
		r.own = &piece
	case len(piece.Changed) > 0 || piece.Undo != nil && !piece.Undo.Saved:
		if err := r.record(ctx, piece, tool); err != nil {
			r.failure = err
		}
	}
}

func (r *Run) record(ctx context.Context, piece undo.Piece, tool string) error {
	redactor := redact.New(nil, r.Home.person.Environ())
	request := trail.Request{
		Args:      []string{r.Home.Name, "edits"},
		Dir:       redactor.Name(r.policy.Workspace),
		Workspace: redactor.Name(r.policy.Workspace),
	}
	if tool != "" {
		request.Args = append(request.Args, "with", redactor.Name(tool))
	}
	files := cordon.Policy{Workspace: r.policy.Workspace, Mode: r.policy.Mode, Files: r.policy.Files}
	recording, err := r.Trail.Begin(ctx, piece.Run, request, bytejson.Rewrite(files, redactor.Name))
	if err != nil {
		return err
	}
	result := cordon.Result{ID: piece.Run, Status: cordon.StatusExited, Denials: []cordon.Denial{}, Undo: piece.Undo}
	result.Changed, result.ChangedOmitted = firstChanges(piece.Changed)
	result.Enforcement = r.inside.Snapshot(false).Enforcement
	return recording.Finish(ctx, bytejson.Rewrite(result, redactor.Name), nil, nil)
}
