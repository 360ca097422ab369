package mcp

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/db/trail"
	"github.com/cordon-run/cordon/internal/host/capture"
	"github.com/cordon-run/cordon/runner"
)

type stopArguments struct {
	Run string `json:"run_id" jsonschema:"The id of a run in the background, or of one that left processes running in a sandbox"`
}

type watchArguments struct {
	stopArguments
	MaxBytes int64 `json:"max_bytes,omitempty" jsonschema:"How much of the end of the output to read. Default: 4096. At most 65536"`
}

type backgroundOutput struct {
	cordon.Background
	// Result is set once a run with background: true has ended.
	Result *cordon.Result `json:"result,omitempty"`
}

func (s *server) addBackgroundTools() {
	add[backgroundOutput](s, tool{
		name:  "read_background",
		title: "Read a background run",
		description: "Read the recent output of a run's background processes, and what has been denied them. " +
			"Once a run with background: true has ended, this has its result.",
		effect: reads,
	}, readBackground)
	add[backgroundOutput](s, tool{
		name:        "stop_background",
		title:       "Stop a background run",
		description: "End all the processes of one run. Its sandbox and other runs go on.",
		effect:      stops,
	}, stopBackground)
}

func readBackground(ctx context.Context, c *call, in watchArguments) reply {
	return c.background(ctx, in, false)
}

func stopBackground(ctx context.Context, c *call, in stopArguments) reply {
	return c.background(ctx, watchArguments{stopArguments: in}, true)
}

func (c *call) background(ctx context.Context, in watchArguments, stop bool) reply {
	run, err := c.recorded(ctx, in.Run)
	if err != nil {
		return refused(err)
	}
	size, err := readSize(in.MaxBytes, 4<<10)
	if err != nil {
		return refused(err)
	}
	own := c.backgrounds.find(run.ID)
	if run.Policy == nil || own == nil && c.sandboxes.nameOf(run.Policy.Sandbox) == "" {
		return refused(cordon.GateArguments.Refuse("read_log_file has the output of a run that has ended",
			"run %s is in none of this server's sandboxes", run.ID))
	}
	_, r, err := c.load(ctx)
	if err != nil && stop {
		// A broken config must not keep anything running.
		r = &runner.Runner{
			Backend: c.Runner.Backend,
			Store:   c.Runner.Store,
			Levels:  map[runner.Tool]runner.Level{runner.ToolReadLog: runner.LevelBlocked},
		}
		err = nil
	}
	if err != nil {
		return refused(err)
	}
	act, readable := r.Background, true
	if stop {
		level := r.Levels[runner.ToolReadLog]
		act, readable = r.StopBackground, level == "" || level == runner.LevelSafe
		if own != nil {
			own.stop()
		}
	}
	ended := own != nil && closed(own.done)
	report, err := act(ctx, run.ID)
	if err != nil && (own == nil || !notInSandbox(err)) {
		return refused(err)
	}
	out := backgroundOutput{Background: report}
	out.Run = run.ID
	if own != nil {
		out.join(own, ended, readable, size)
	}
	out.Output = capture.FileEnd(out.Output, size)
	return out.reply(run, own)
}

// notInSandbox is true of the backend's answer for a run that it has yet to start or has let go of.
// That comes after the gates of reading.
func notInSandbox(err error) bool {
	refusal, ok := errors.AsType[*cordon.Refusal](err)
	return ok && (refusal.Gate == cordon.GateArguments || refusal.Gate == cordon.GatePolicy)
}

// join adds what the command itself has done to the backend's report.
func (out *backgroundOutput) join(b *background, ended, readable bool, size int64) {
	out.Running = out.Running || !ended
	if readable {
		out.Output = b.recent(size) + out.Output
	}
	if !ended || b.result == nil {
		return
	}
	if !readable {
		size = 0
	}
	out.Result = clipped(b.result, int(size))
}

func (out backgroundOutput) reply(run trail.Run, own *background) reply {
	if out.Denials == nil {
		out.Denials = []cordon.Denial{}
	}
	if out.Changed == nil {
		out.Changed = []string{}
	}
	// The result's own lines, around the output in the order in which it came.
	shown, r := cordon.Result{Limit: out.Limit}, reply{data: out}
	if out.Result != nil {
		shown = *out.Result
		if shown.Left == cordon.LeftRunning && !out.Running {
			shown.Left = "" // they have ended since
		}
		r.next = advice(&shown)
	}
	shown.Stdout, shown.Stderr = out.Output, ""
	lines := []string{runner.ModelText{}.Render(&shown, nil)}
	for _, d := range out.Denials[:min(len(out.Denials), 20)] {
		lines = append(lines, fmt.Sprintf("[blocked] %s %s (%s)", d.Op, textfmt.Shorten(textfmt.Word(d.Target), 200), d.Rule))
	}
	state := "has ended"
	if out.Running {
		state = "is running"
	}
	lines = append(lines, fmt.Sprintf("[run %s %s]", run.ID, state))
	switch {
	case own != nil && closed(own.done) && own.result == nil:
		return refused(own.err)
	case len(out.Denials) == 0:
	case own != nil && out.Result == nil:
		r.next = append(r.next, "The sandbox blocked part of this run. "+
			"If the task needs that access, call stop_background and then request_elevation, which starts it again.")
	default:
		r.next = append(r.next, "The sandbox blocked a process that the command left behind. "+
			"To ask for that access, run it without & and with background: true.")
	}
	r.text = strings.Join(lines, "\n")
	return r
}
