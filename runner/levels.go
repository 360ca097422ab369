package runner

import (
	"context"
	"fmt"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/redact"
	"github.com/cordon-run/cordon/internal/db/trail"
)

// A Tool is one kind of thing that an agent can ask a runner for.
type Tool string

// The tools. An elevation or a replay counts as the tool of the first run.
const (
	ToolRunCommand Tool = "run_command"
	ToolReadLog    Tool = "read_log_file"
	ToolRunScript  Tool = "run_skill_script"
)

// A Level says whether a tool may be used.
type Level string

// The levels. Empty means [LevelSafe], and an unknown one [LevelBlocked].
const (
	LevelSafe    Level = "safe"
	LevelAsk     Level = "ask" // every call needs approval
	LevelBlocked Level = "blocked"
)

func (r *Runner) safe(tool Tool) bool { return r.Levels[tool] == "" || r.Levels[tool] == LevelSafe }

// enabled is the first gate.
func (r *Runner) enabled(tool Tool) *cordon.Refusal {
	// A slip in a name must not leave the tool that was meant open.
	for name := range r.Levels {
		if name != ToolRunCommand && name != ToolReadLog && name != ToolRunScript {
			return cordon.GateEnabled.Refuse("correct Runner.Levels", "there is no tool named %q", name)
		}
	}
	if r.safe(tool) || r.Levels[tool] == LevelAsk {
		return nil
	}
	return cordon.GateEnabled.Refuse(
		"a person can set it to safe or ask under [tools]; `cordon policy` shows where it is set",
		"the level of %s is %q", tool, r.Levels[tool])
}

// approveCall is the approval gate of a tool that is enabled.
func (r *Runner) approveCall(ctx context.Context, j *job, request Request) error {
	if r.safe(request.Tool) {
		return nil
	}
	request.Kind, request.Reason = KindCall, fmt.Sprintf("the level of %s is ask", request.Tool)
	_, err := r.decide(ctx, j, request)
	return err
}

// mayRead is the gates of [ToolReadLog] for what a run has left.
func (r *Runner) mayRead(ctx context.Context, run trail.Run) error {
	if refusal := r.enabled(ToolReadLog); refusal != nil {
		return refusal
	}
	request := Request{
		Tool:      ToolReadLog,
		Run:       run.ID,
		Args:      run.Args,
		Dir:       run.Dir,
		Workspace: run.Workspace,
		Preview:   run.Previewed,
	}
	return plainRefusal(r.approveCall(ctx, &job{redactor: redact.New(nil)}, request))
}
