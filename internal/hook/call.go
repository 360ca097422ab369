package hook

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/cordon-run/cordon/internal/paths"
)

const maxEvent = 4 << 20

// A Call is a use of an agent's shell tool.
type Call struct {
	Command string
	// Workspace is the agent's project folder, and never one that the model named.
	Workspace string
	// Planning says that the person has told Claude Code to change nothing yet.
	Planning bool
	// Prompts says that [Call.Ask] reaches a person.
	Prompts bool

	agent Agent
	input map[string]json.RawMessage
}

// Read reads one event. The call is nil for a tool that runs no shell text.
func (a Agent) Read(from io.Reader) (*Call, error) {
	data, err := io.ReadAll(io.LimitReader(from, maxEvent+1))
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxEvent:
		return nil, fmt.Errorf("the event is over %d MiB", maxEvent>>20)
	case !utf8.Valid(data):
		return nil, errors.New("the event is not UTF-8")
	}
	var event struct {
		Name  string          `json:"hook_event_name"`
		Tool  string          `json:"tool_name"`
		Input json.RawMessage `json:"tool_input"`
		Dir   string          `json:"cwd"`
		Mode  string          `json:"permission_mode"`
		Turn  json.RawMessage `json:"turn_id"`
	}
	switch err := json.Unmarshal(data, &event); {
	case err != nil:
		return nil, fmt.Errorf("the event is not the JSON that %s sends: %w", a.Title, err)
	case event.Name != "" && event.Name != a.Event:
		return nil, fmt.Errorf("hook_event_name is %.40q, and the hook for %s answers %s", event.Name, a.Title, a.Event)
	case event.Tool == "":
		return nil, errors.New("the event has no tool_name")
	case !slices.Contains(a.Tools, event.Tool):
		return nil, nil
	}
	c := &Call{agent: a, Planning: a.Name == "claude" && event.Mode == "plan", Prompts: a.prompts != nil && a.prompts(event.Mode)}
	// A map, since a struct would take "Command" for "command" and the agent does not.
	if json.Unmarshal(event.Input, &c.input) != nil {
		return nil, errors.New("tool_input is missing, or is not an object")
	}
	if event.Tool == "Monitor" && c.input["command"] == nil {
		return nil, nil // it watches a WebSocket
	}
	if json.Unmarshal(c.input["command"], &c.Command) != nil || c.Command == "" {
		return nil, errors.New("tool_input.command is missing, empty or not text")
	}
	project := cmp.Or(event.Dir, paths.Canonical("."))
	if a.project != nil {
		project = cmp.Or(a.project(event.Turn != nil), project)
	}
	switch {
	case strings.Contains(c.Command+project, "\x00"):
		return nil, errors.New("the command or its folder has a NUL byte, which no shell takes")
	case !filepath.IsAbs(project):
		return nil, errors.New("the event's cwd is not an absolute path")
	}
	c.Workspace = paths.Canonical(project)
	return c, nil
}
