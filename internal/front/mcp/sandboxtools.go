package mcp

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/cordon-run/cordon"
)

type sandboxArguments struct {
	Name string `json:"name" jsonschema:"The sandbox's name, such as dev"`
}

type startArguments struct {
	sandboxArguments
	Publish []uint16 `json:"publish,omitempty" jsonschema:"Ports inside it that the user's own machine should reach. Only those that the user has allowed"`
}

type sandboxList struct {
	Sandboxes []cordon.Sandbox `json:"sandboxes"`
}

type stoppedSandbox struct {
	Stopped string `json:"stopped"`
}

func (s *server) addSandboxTools() {
	add[cordon.Sandbox](s, tool{
		name:  "start_sandbox",
		title: "Start a lasting sandbox",
		description: "Start a sandbox whose runs share /tmp, localhost and background processes, until this server ends. " +
			"run_command starts one by itself, so this is needed only to publish ports.",
		effect: starts,
	}, startSandbox)
	add[sandboxList](s, tool{
		name:        "list_sandboxes",
		title:       "List sandboxes",
		description: "List this server's sandboxes, their published ports and the runs that have processes in them.",
		effect:      reads,
	}, listSandboxes)
	add[stoppedSandbox](s, tool{
		name:        "stop_sandbox",
		title:       "Stop a sandbox",
		description: "End a sandbox with all its processes, and remove its /tmp.",
		effect:      stops,
	}, stopSandbox)
}

// shown returns a sandbox as the model knows it, and a line about it.
func (b *sandboxes) shown(s cordon.Sandbox) (cordon.Sandbox, string) {
	s.Name, s.Notes, s.Runs = b.nameOf(s.Name), nil, append([]string{}, s.Runs...)
	line := fmt.Sprintf("sandbox %s has processes of %s", s.Name, cmp.Or(strings.Join(s.Runs, ", "), "no run"))
	for _, port := range s.Publish {
		line += fmt.Sprintf("; its port %d is at 127.0.0.1:%d on the user's machine", port.Inside, port.Host)
	}
	return s, line
}

func startSandbox(ctx context.Context, c *call, in startArguments) reply {
	_, r, err := c.load(ctx)
	if err != nil {
		return refused(err)
	}
	sandbox, err := c.sandboxes.ensure(ctx, r, in.Name, in.Publish)
	if err != nil {
		return refused(err)
	}
	sandbox, line := c.sandboxes.shown(sandbox)
	return reply{data: sandbox, text: line, next: []string{fmt.Sprintf("Pass sandbox %q to run_command.", in.Name)}}
}

func listSandboxes(ctx context.Context, c *call, _ struct{}) reply {
	all, err := c.sandboxes.running(ctx)
	if err != nil {
		return refused(err)
	}
	list, lines := make([]cordon.Sandbox, len(all)), make([]string, len(all))
	for i, s := range all {
		list[i], lines[i] = c.sandboxes.shown(s)
	}
	return reply{data: sandboxList{list}, text: cmp.Or(strings.Join(lines, "\n"), "no sandbox is running")}
}

func stopSandbox(ctx context.Context, c *call, in sandboxArguments) reply {
	full, err := c.sandboxes.fullName(in.Name)
	if err != nil {
		return refused(err)
	}
	// The backend's own refusal would name other people's sandboxes.
	switch all, err := c.sandboxes.running(ctx); {
	case err != nil:
		return refused(err)
	case full == c.In:
		return refused(cordon.GatePolicy.Refuse("stop_background ends one run in it",
			"the sandbox %s is the user's to stop", full))
	case !slices.ContainsFunc(all, func(s cordon.Sandbox) bool { return s.Name == full }):
		return refused(cordon.GateArguments.Refuse("list_sandboxes shows them",
			"this server has no sandbox named %s", in.Name))
	}
	for _, b := range c.backgrounds.list() {
		if b.sandbox == full {
			b.cancel() // so that it is on record as canceled
			defer b.stop()
		}
	}
	if err := c.Runner.StopSandbox(ctx, full); err != nil {
		return refused(err)
	}
	return reply{data: stoppedSandbox{in.Name}, text: "stopped " + in.Name}
}
