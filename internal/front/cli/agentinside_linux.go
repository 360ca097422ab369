package cli

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/cordon-run/cordon"
	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/base/textfmt"
	"github.com/cordon-run/cordon/internal/front/agent"
	"github.com/cordon-run/cordon/internal/front/hook"
)

// This file is Cordon as the hook of an agent that `cordon agent` confines. It cannot reach Cordon's state,
// and nothing that it decides is trusted.

// An inside is the directory of the agent's [agent.Home].
type inside string

// insideAgent takes over if this process is such a hook, or a command line that one has written.
func (a *app) insideAgent() (status int, handled bool) {
	if len(a.args) < 2 || a.args[0] != "hook" && a.args[0] != "elevate" {
		return 0, false
	}
	in := inside(os.Getenv(agent.Variable))
	if filepath.IsAbs(os.Args[0]) && filepath.Base(os.Args[0]) == agent.InsideName {
		in = inside(filepath.Dir(os.Args[0])) // an agent may withhold variables
	}
	ctx := context.Background()
	var reply agent.Reply
	var err error
	switch {
	case in == "":
		return 0, false
	case a.args[0] == "elevate":
		reply, err = agent.Client(in).Elevate(ctx, a.args[len(a.args)-1])
	case a.args[1] == "run":
		reply, err = in.run(ctx, a.args)
	default:
		timer := time.AfterFunc(hookDeadline, func() {
			os.Exit(hookStatus(fmt.Errorf("the hook had no answer after %v", hookDeadline)))
		})
		defer timer.Stop()
		return hookStatus(in.hook(ctx, a.args[1:])), true
	}
	if err != nil {
		notice("%s", textfmt.Line(err.Error()))
		return exitRefused, true
	}
	return reply.Status, true
}

func (in inside) state() hook.State { return hook.StateIn(agent.WritableIn(string(in))) }

func (in inside) launcher() hook.Launcher {
	return hook.Launcher{Binary: filepath.Join(string(in), agent.InsideName), Wait: hook.UsualWait}
}

// hook gives the same answer whether `cordon init` or the profile has installed it, so no command is wrapped twice.
func (in inside) hook(ctx context.Context, args []string) error {
	const maxEvent = 256 << 20 // one after a tool has all its output
	which, err := hook.Find(args[0])
	if err != nil {
		return err
	}
	data, err := io.ReadAll(io.LimitReader(os.Stdin, maxEvent))
	if err != nil {
		return err
	}
	var event toolEvent
	if err := json.Unmarshal(data, &event); err != nil {
		return fmt.Errorf("the event is not the JSON that %s sends: %w", which.Title, err)
	}
	isBefore, isShell := event.Name == "" || event.Name == which.Event, slices.Contains(which.Tools, event.Tool)
	dir, _ := os.Getwd() // without it, only a relative path is missed
	files := agent.FilesToWrite(event.Tool, event.Input, dir)
	switch {
	case isBefore && isShell:
		return in.confine(which, data, args[1:])
	case event.Name == which.EndEvent:
		return nil
	case isBefore:
		agent.Client(in).BeforeTool(ctx, files)
		return nil
	case isShell:
		event.Tool = ""
	}
	return tellOfTool(event, agent.Client(in).AfterTool(ctx, event.Tool, files))
}

// A toolEvent is the part of any hook's event that all agents share.
type toolEvent struct {
	Name     string          `json:"hook_event_name"`
	Tool     string          `json:"tool_name"`
	Input    json.RawMessage `json:"tool_input"`
	Response json.RawMessage `json:"tool_response"`
}

// geminiFailure returns the message of a tool that has failed in Gemini CLI, which then drops any added context.
func (e toolEvent) geminiFailure() string {
	var response struct{ Error struct{ Message string } }
	if e.Name == "AfterTool" {
		_ = json.Unmarshal(e.Response, &response) // any other is no failure
	}
	return response.Error.Message
}

// tellOfTool tells the model what a tool other than the shell was denied.
func tellOfTool(event toolEvent, denied []cordon.Denial) error {
	if len(denied) == 0 {
		return nil
	}
	var text strings.Builder
	for _, line := range some(denialLines(denied), 5, 0) {
		text.WriteString("cordon: blocked " + textfmt.Shorten(line, 400) + "\n")
	}
	text.WriteString("cordon: if the task needs that, do not work around it; " +
		"do the same with a shell command, which will say how to ask the user")
	if failure := event.geminiFailure(); failure != "" {
		return writeJSON(os.Stdout, map[string]string{"decision": "deny", "reason": failure + "\n" + text.String()})
	}
	specific := map[string]string{"hookEventName": event.Name, "additionalContext": text.String()}
	return writeJSON(os.Stdout, map[string]any{"hookSpecificOutput": specific})
}

func (in inside) confine(which hook.Agent, event []byte, flags []string) error {
	if i := slices.Index(flags, "--policy"); i >= 0 && i+1 < len(flags) && flags[i+1] != os.Getenv(policyVariable) {
		return fmt.Errorf("the hook was set up with a policy that this session lacks; "+
			"a person can start it as `cordon agent %s --policy %s`", which.Name, flags[i+1])
	}
	call, err := which.Read(bytes.NewReader(event))
	if call == nil {
		return err
	}
	l := in.launcher()
	if strings.HasPrefix(call.Command, hook.Quote(l.Binary)+" ") {
		return nil // an earlier hook has wrapped it, or else it has no ticket
	}
	var answer any
	if id, elevates := call.Elevates(); elevates {
		const format = "Cordon: run %s asks for more access. To answer, see `cordon approvals` in another terminal."
		answer, err = call.Allow(l.Request(id), fmt.Sprintf(format, id))
	} else if err = call.ReadLimits(); err == nil {
		answer, err = call.Confine(l, in.state())
	}
	if err != nil {
		return err
	}
	return writeJSON(os.Stdout, answer)
}

// run takes the line `hook run FLAGS -- WORKSPACE TEXT LIMITS`. The flags and the workspace are chosen outside.
func (in inside) run(ctx context.Context, args []string) (agent.Reply, error) {
	dash := slices.Index(args, "--")
	if dash < 0 || len(args) < dash+3 || !in.state().Issued(args) {
		return agent.Reply{}, errors.New("this line is not one that Cordon's hook has written; give the plain command")
	}
	command := agent.Command{Text: args[dash+2], Dir: paths.Canonical(".")}
	limits := new(cobra.Command).Flags()
	limits.ParseErrorsAllowlist.UnknownFlags = true
	limits.BoolVar(&command.ReadOnly, "read-only", false, "")
	limits.BoolVar(&command.Asked, "asked", false, "")
	limits.StringArrayVar(&command.Protect, "protect", nil, "")
	limits.StringVar(&command.Warning, "warning", "", "")
	limits.StringVar(&command.ResetReason, "reset-reason", "", "")
	confirm, link := limits.Duration("confirm", 0, ""), limits.String("link", "", "")
	if err := limits.Parse(args[dash+3:]); err != nil {
		return agent.Reply{}, err
	}
	command.Confirm, command.TracksDir = *confirm > 0, *link != ""
	reply, err := agent.Client(in).Run(ctx, command)
	if err != nil || reply.Dir == "" {
		return reply, err
	}
	_ = os.Remove(*link) // it is there if this line has run before
	return reply, os.Symlink(reply.Dir, *link)
}
