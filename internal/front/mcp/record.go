package mcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/runner"
)

type elevationArguments struct {
	Run    string `json:"run_id" jsonschema:"The id of a result that has an elevation"`
	Reason string `json:"reason" jsonschema:"Why the task needs this access, in one sentence for the person who decides"`
	Keep   bool   `json:"keep,omitempty" jsonschema:"Leave the blocked attempt's changes to files in place"`
	brevity
}

// A model that calls again for the outcome may word its reason anew.
func (a elevationArguments) subject() string { return fmt.Sprint(a.Run, " ", a.Keep) }

type logArguments struct {
	Run      string `json:"run_id" jsonschema:"The id of a run in this workspace"`
	Path     string `json:"path,omitempty" jsonschema:"A file in the workspace. Default: the run's stored output"`
	Stream   string `json:"stream,omitempty" jsonschema:"With no path, stdout or stderr. Default: one after the other"`
	MaxBytes int64  `json:"max_bytes,omitempty" jsonschema:"How much of the end to read. Default: 4096. At most 65536"`
}

func (s *server) addRecordTools() {
	add[runOutput](s, tool{
		name:  "request_elevation",
		title: "Ask a person to allow what was blocked",
		description: "Ask a person to allow what a run was denied. " +
			"On a yes the blocked attempt's changes to files are taken back, where that is possible, " +
			"and the same command runs once more, still confined, with only its result's elevation added. " +
			"If the answer is that the request waits, tell the user, and call this again once they have answered.",
		effect: runs,
	}, requestElevation)
	add[cordon.Log](s, tool{
		name:        "read_log_file",
		title:       "Read the end of a log",
		description: "Read the end of a file in a run's folder, or of the output of a run that has ended.",
		effect:      reads,
	}, readLog)
}

// recorded finds a run of this workspace. Another workspace's looks like none.
func (s *server) recorded(ctx context.Context, id string) (trail.Run, error) {
	run, err := (*trail.Trail)(s.Runner.Store).Run(ctx, id)
	workspace := run.Workspace
	if run.Policy != nil {
		workspace = run.Policy.Workspace // with its exact bytes
	}
	if errors.Is(err, trail.ErrNoRun) || err == nil && workspace != s.Workspace {
		return trail.Run{}, cordon.GateArguments.Refuse("pass the id of a result from this server",
			"no run in this workspace has the id %.80q", id)
	}
	return run, err
}

func requestElevation(ctx context.Context, c *call, in elevationArguments) reply {
	first, err := c.recorded(ctx, in.Run)
	if err != nil {
		return refused(err)
	}
	settings, r, err := c.load(ctx)
	if err != nil {
		return refused(err)
	}
	sandbox := ""
	if first.Policy != nil {
		sandbox = first.Policy.Sandbox
	}
	switch {
	case strings.TrimSpace(in.Reason) == "":
		return refused(cordon.GateArguments.Refuse("say why the task needs the access", "the reason is empty"))
	case first.Status == trail.StatusRunning:
		return refused(cordon.GateArguments.Refuse("end it with stop_background, and then ask again",
			"run %s is still running", first.ID))
	case first.Enforcement.Backend != "" && first.Enforcement.Backend != c.Backend:
		return refused(cordon.GatePolicy.Refuse("run the command again, or a person can run: cordon elevate "+first.ID,
			"run %s was on the %s backend, and this server uses %s", first.ID, first.Enforcement.Backend, c.Backend))
	case sandbox != "" && !c.sandboxes.has(ctx, sandbox):
		return refused(cordon.GateArguments.Refuse("run the command again",
			"run %s was in a sandbox that has ended, or is not this server's", first.ID))
	case first.Policy != nil && wider(*first.Policy, settings.Policy):
		return refused(cordon.GatePolicy.Refuse("run the command again, or a person can run: cordon elevate "+first.ID,
			"run %s had a wider policy than this server has now", first.ID))
	}
	streams := c.watched(cordon.Command{})
	e := runner.Elevation{
		Run:     first.ID,
		Reason:  in.Reason,
		Keep:    in.Keep,
		Ceiling: &settings.Policy.Ceiling,
		Stdout:  streams.Stdout,
		Stderr:  streams.Stderr,
		Started: streams.Started,
	}
	p := placement{Background: c.backgrounds.find(first.ID) != nil, brevity: in.brevity}
	return c.launch(ctx, p, sandbox, func(ctx context.Context) (*cordon.Result, error) { return r.Elevate(ctx, e) })
}

// readSize cuts a tool's max_bytes to what a model can use.
func readSize(asked, usual int64) (int64, error) {
	if asked < 0 {
		return 0, cordon.GateArguments.Refuse(fmt.Sprintf("ask for up to %d bytes", maxRead), "max_bytes is negative")
	}
	return min(cmp.Or(asked, usual), maxRead), nil
}

func readLog(ctx context.Context, c *call, in logArguments) reply {
	run, err := c.recorded(ctx, in.Run)
	if err != nil {
		return refused(err)
	}
	size, err := readSize(in.MaxBytes, 4<<10)
	if err != nil {
		return refused(err)
	}
	settings, r, err := c.load(ctx)
	if err != nil {
		return refused(err)
	}
	if in.Path == "" && run.Status == trail.StatusRunning && c.backgrounds.find(run.ID) != nil {
		return refused(cordon.GateArguments.Refuse("read_background has its output so far",
			"run %s is still running", run.ID))
	}
	log, err := r.Tail(ctx, runner.Tail{
		Run:      run.ID,
		File:     in.Path,
		Stream:   in.Stream,
		MaxBytes: size,
		Hide:     settings.Policy.Files.Hide,
	})
	if err != nil {
		return refused(err)
	}
	return reply{data: log, text: fmt.Sprintf("[the last %d of %d bytes]\n%s", len(log.Tail), log.Size, log.Tail)}
}
