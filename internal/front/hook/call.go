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

	"github.com/cordon-run/cordon/internal/base/paths"
	"github.com/cordon-run/cordon/internal/front/hook/rules"
)

const maxEvent = 4 << 20

// A Call is a use of an agent's shell tool, its tool's writing of files, or the end of a session.
type Call struct {
	Session string
	// Ended says that the session is over. No other field is then set.
	Ended bool
	// Wrote has the files that the agent's own tool has written. No other field is then set.
	Wrote []string

	Command string
	// Workspace is the agent's project folder, and never one that the model named.
	Workspace string
	// Prompts says that [Call.Ask] reaches a person.
	Prompts bool
	// Limits is set by [Call.ReadLimits].
	Limits Limits

	agent  Agent
	event  event
	input  map[string]json.RawMessage
	script rules.Script
	// project is where the agent looks for its settings, even if Workspace is set to a folder above.
	project string
	// link is where the run is to leave a symlink to the folder that it ended in, if anywhere.
	link string
}

// An event is what an agent sends. Each sends only some of these fields.
type event struct {
	Name        string             `json:"hook_event_name"`
	Session     string             `json:"session_id"`
	Tool        string             `json:"tool_name"`
	Input       json.RawMessage    `json:"tool_input"`
	Dir         string             `json:"cwd"`
	Mode        string             `json:"permission_mode"`
	Turn        string             `json:"turn_id"`
	Transcript  string             `json:"transcript_path"`
	Subagent    string             `json:"agent_id"`
	Permissions []rules.Permission `json:"permissions"`
}

// Read reads one event. The call is nil for a tool that runs no shell text.
func (a Agent) Read(from io.Reader) (*Call, error) {
	e, err := a.decode(from)
	switch {
	case err != nil:
		return nil, err
	case e.Name != "" && e.Name == a.EndEvent:
		return &Call{Session: e.Session, Ended: true}, nil
	case e.Name != "" && e.Name == a.WroteEvent:
		return a.written(e), nil
	case e.Name != "" && e.Name != a.Event:
		return nil, fmt.Errorf("hook_event_name is %.40q, and the hook for %s answers %s", e.Name, a.Title, a.Event)
	case e.Tool == "":
		return nil, errors.New("the event has no tool_name")
	case !slices.Contains(a.Tools, e.Tool):
		return nil, nil
	}
	c := &Call{agent: a, event: e, Session: e.Session, Prompts: a.prompts != nil && a.prompts(e.Mode)}
	// A map, since a struct would take "Command" for "command" and the agent does not.
	if json.Unmarshal(e.Input, &c.input) != nil {
		return nil, errors.New("tool_input is missing, or is not an object")
	}
	if e.Tool == "Monitor" && c.input["command"] == nil {
		return nil, nil // it watches a WebSocket
	}
	if json.Unmarshal(c.input["command"], &c.Command) != nil || c.Command == "" {
		return nil, errors.New("tool_input.command is missing, empty or not text")
	}
	project := cmp.Or(e.Dir, paths.Canonical("."))
	if a.project != nil {
		project = cmp.Or(a.project(e.Turn != ""), project)
	}
	switch {
	case len(c.Command) > maxCommand:
		return nil, errTooLong()
	case strings.Contains(c.Command+project, "\x00"):
		return nil, errors.New("the command or its folder has a NUL byte, which no shell takes")
	case len(c.Session) > maxSessionID || strings.Contains(c.Session, "\x00"):
		return nil, errors.New("the event's session_id is too long, or has a NUL byte")
	case !filepath.IsAbs(project):
		return nil, errors.New("the event's cwd is not an absolute path")
	}
	c.project = paths.Canonical(project)
	c.Workspace = c.project
	c.script = rules.Split(c.Command)
	return c, nil
}

// written is nil unless the event is of a tool that has written whole files.
func (a Agent) written(e event) *Call {
	var input map[string]any
	_ = json.Unmarshal(e.Input, &input) // any other input has no path
	var files []string
	if path, ok := input["file_path"].(string); ok {
		files = append(files, path)
	}
	patch, _ := input["command"].(string)
	for line := range strings.Lines(patch) {
		if path, adds := strings.CutPrefix(line, "*** Add File: "); adds {
			files = append(files, strings.TrimSpace(path))
		}
	}
	if e.Tool != a.WriteTool || len(files) == 0 {
		return nil
	}
	return &Call{Session: e.Session, Wrote: files}
}

func (a Agent) decode(from io.Reader) (e event, err error) {
	data, err := io.ReadAll(io.LimitReader(from, maxEvent+1))
	switch {
	case err != nil:
		return e, err
	case len(data) > maxEvent:
		return e, fmt.Errorf("the event is over %d MiB", maxEvent>>20)
	case !utf8.Valid(data):
		return e, errors.New("the event is not UTF-8")
	}
	if err := json.Unmarshal(data, &e); err != nil {
		return e, fmt.Errorf("the event is not the JSON that %s sends: %w", a.Title, err)
	}
	return e, nil
}
